"""Train and run a small spaCy pipeline. Nothing here knows about torchinc: run it with TORCHINC=1.

The sentences and their labels are generated from templates, so there is nothing to download.
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import spacy
import thinc
from spacy.tokens import Doc, DocBin

WORDS = {
    "DET": "the a every this that",
    "ADJ": "early slow crowded quiet last small red empty",
    "NOUN": "train ferry bus flight tram coach barge convoy",
    "VERB": "leaves departs returns arrives travels runs",
    "ADP": "from for near towards via",
    "ADV": "today tonight hourly again late",
    "PROPN": "Oslo Paris Nairobi Lima Osaka Cairo Quito Dublin Hanoi Tunis Accra Berlin Riga",
    "PUNCT": ". !",
}
# Each word is a tag, its head's position, and a relation.
TEMPLATES = [
    "DET/2/det ADJ/2/amod NOUN/3/nsubj VERB/3/ROOT ADP/5/case PROPN/3/obl PUNCT/3/punct",
    "DET/1/det NOUN/4/nsubj ADP/3/case PROPN/1/nmod VERB/4/ROOT ADV/4/advmod PUNCT/4/punct",
    "ADV/3/advmod DET/2/det NOUN/3/nsubj VERB/3/ROOT PUNCT/3/punct",
]


def sentence(vocab: spacy.Vocab) -> Doc:
    tags, heads, deps = zip(*(word.split("/") for word in random.choice(TEMPLATES).split()))
    words = [random.choice(WORDS[tag].split()) for tag in tags]
    return Doc(
        vocab,
        words=[words[0].title(), *words[1:]],
        tags=list(tags),
        heads=list(map(int, heads)),
        deps=list(deps),
        ents=["B-CITY" if tag == "PROPN" else "O" for tag in tags],
    )


def run_spacy(command: str, folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "spacy", *command.split()], cwd=folder, check=True)


def main() -> None:
    print(f"Running on {thinc.__name__} {thinc.__version__}", flush=True)
    random.seed(0)
    vocab = spacy.blank("en").vocab
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, count in ("train", 600), ("dev", 100):
            DocBin(docs=(sentence(vocab) for _ in range(count))).to_disk(folder / f"{name}.spacy")
        run_spacy("init config config.cfg --pipeline tagger,parser,ner", folder)
        run_spacy(
            "train config.cfg --output out --paths.train train.spacy --paths.dev dev.spacy "
            "--training.max_steps 100 --training.eval_frequency 20",
            folder,
        )
        doc = spacy.load(folder / "out/model-last")("The sleepy ferry leaves for Lisbon.")
    for token in doc:
        print(f"{token.text:10}{token.tag_:7}{token.dep_:8}{token.head.text}")
    print("Entities:", [(entity.text, entity.label_) for entity in doc.ents])


if __name__ == "__main__":
    main()
