"""Fine-tune `en_core_web_sm`'s encoder under a torch head, and save a normal spaCy pipeline.

Usage: TORCHINC=1 python examples/fine_tune_encoder.py OUTPUT_FOLDER

The head learns to tell questions from statements. A second term in the loss holds the encoder near
its old outputs, which the pipeline's tagger and parser still read.
"""

import sys
from itertools import product
from pathlib import Path

import spacy
import torch

from torchinc.nn import as_module

spacy.util.fix_random_seed(0)
nlp = spacy.load("en_core_web_sm")
encoder = as_module(nlp.get_pipe("tok2vec").model)
head = torch.nn.Linear(encoder.model.get_dim("nO"), 2)

subjects = "she", "the driver", "my neighbour", "everyone"
actions = "open the door", "leave early", "read it", "pay for lunch", "call tomorrow"
examples = [
    (nlp.make_doc(text), label)
    for subject, verb, action in product(subjects, ("can", "will", "should"), actions)
    for label, text in enumerate((f"{subject} {verb} {action}", f"{verb} {subject} {action}"))
]
docs, labels = [doc for doc, _ in examples], torch.tensor([label for _, label in examples])


def encode(docs):
    """Each document's mean vector, and all the tokens' vectors."""
    vectors = encoder(docs)
    return torch.stack([each.mean(0) for each in vectors]), torch.cat(vectors)


encoder.eval()  # No dropout. Gradients flow in either mode.
with torch.no_grad():
    _, original = encode(docs)

groups = [{"params": encoder.parameters(), "lr": 1e-4}, {"params": head.parameters(), "lr": 3e-2}]
optimizer = torch.optim.Adam(groups)
for _ in range(30):
    pooled, tokens = encode(docs)
    loss = torch.nn.functional.cross_entropy(head(pooled), labels)
    optimizer.zero_grad()
    (loss + torch.nn.functional.mse_loss(tokens, original)).backward()
    optimizer.step()

output = Path(sys.argv[1])
nlp.to_disk(output)  # The module's parameters are the pipeline's weights.
torch.save(head.state_dict(), output / "head.pt")
print(
    "Accuracy on the training set:",
    (head(encode(docs)[0]).argmax(1) == labels).float().mean().item(),
)
