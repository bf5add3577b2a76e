"""A config, its code and made-up data, on which a step of `torchinc train` takes milliseconds."""

import random

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

CONFIG = """
[paths]
train = "train.spacy"
dev = "dev.spacy"
vectors = null

[vars]
rate = 0.01
steps = 8

[nlp]
lang = "xx"
pipeline = ["tok2vec", "tagger", "lemmatizer"]

[components]

[components.tok2vec]
factory = "tok2vec"

[components.tok2vec.model]
@architectures = "spacy.HashEmbedCNN.v2"
width = 4
depth = 1
embed_size = 10
window_size = 1
maxout_pieces = 2
subword_features = false
pretrained_vectors = null

[components.tagger]
factory = "tagger"

[components.tagger.model]
@architectures = "spacy.Tagger.v2"
tok2vec = {"@architectures": "spacy.Tok2VecListener.v1", "width": 4, "upstream": "*"}

[components.lemmatizer]
factory = "trainable_lemmatizer"

[components.lemmatizer.model]
@architectures = "spacy.Tagger.v2"
tok2vec = {"@architectures": "spacy.Tok2VecListener.v1", "width": 4, "upstream": "*"}

[corpora]

[corpora.train]
@readers = "spacy.Corpus.v1"
path = ${paths.train}
limit = 0

[system]
seed = 0

[training]
seed = ${system.seed}
gpu_allocator = null
max_steps = ${vars.steps}
eval_frequency = 2
before_update = {"@callbacks": "interrupt"}
batcher = {"@batchers": "batches"}

[training.optimizer]
@optimizers = "Adam.v1"
learn_rate = ${vars.rate}
use_averages = true
grad_clip = {"@misc": "clip"}
"""

CODE = '''
import os, signal, threading, time, spacy

@spacy.registry.misc("clip")
def clip():
    return 1.0

@spacy.registry.batchers("batches")
def batches(size: int = 4):
    return lambda examples: spacy.util.minibatch(examples, size)

@spacy.registry.callbacks("interrupt")
def interrupt():
    """KILL="4 0.5" kills the process half-way from step 4 to step 6. PAUSE=4 waits there."""
    times = []

    def before_update(nlp, info):
        times.append(time.monotonic())
        step, _, share = os.environ.get("KILL", "").partition(" ")
        if step == str(info["step"]):
            period = times[-1] - times[-3] if len(times) > 2 else 0.1
            timer = threading.Timer(float(share) * period, os.kill, (os.getpid(), signal.SIGKILL))
            timer.start()
            if not float(share):
                timer.join()
        if os.environ.get("PAUSE") == str(info["step"]):
            print("Paused")
            signal.pause()

    return before_update
'''

# To add to CODE. Each rank lists the texts that it trains on.
SPY = """
def update(nlp, examples, *, update=spacy.Language.update, **options):
    with open(f"trained-{os.environ.get('RANK')}.txt", "a") as log:
        log.writelines(f"{example.text}\\n" for example in examples)
    return update(nlp, examples, **options)

spacy.Language.update = update
"""


def make_docs(count, seed):
    """Most lemmas need a common edit tree, and some a tree that training alone comes across."""
    chance, docs = random.Random(seed), []
    for _ in range(count):
        stems = ["".join(chance.choices("abcdefg", k=3)) for _ in range(chance.randint(3, 6))]
        endings = chance.choices(["", "s", "ed"], k=len(stems))
        words = [stem + ending for stem, ending in zip(stems, endings)]
        lemmas = ["".join(chance.choices("uvwxyz", k=4)), *stems[1:]]
        tags = [f"<{ending}>" for ending in endings]
        docs.append(Doc(Vocab(), words=words, lemmas=lemmas, tags=tags))
    return docs


def write_docs(path, docs):
    DocBin(docs=docs).to_disk(path)


def write_project(folder):
    (folder / "config.cfg").write_text(CONFIG)
    (folder / "code.py").write_text(CODE)
    write_docs(folder / "train.spacy", make_docs(26, seed=0))
    write_docs(folder / "dev.spacy", make_docs(4, seed=1))
