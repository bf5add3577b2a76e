"""Train a BiLSTM tagger on one backend, and run it on another.

Usage: python examples/bilstm_tagger.py [DEVICE]

DEVICE is a torch device, such as cuda or mps, and is cpu by default. Each word's tag is whether the
word before it has a lower id, which the tagger can tell only from the context.
"""

import sys

import numpy

from torchinc.api import (
    LSTM,
    Adam,
    Embed,
    SequenceCategoricalCrossentropy,
    Softmax,
    chain,
    fix_random_seed,
    use_ops,
    with_array,
    with_padded,
)

WORDS = 10


def build_tagger():
    layers = with_array(Embed(16, WORDS)), with_padded(LSTM(32, 16, bi=True))
    return chain(*layers, with_array(Softmax(2, 32))).initialize()


def sentences(count):
    ids = [numpy.random.randint(WORDS, size=numpy.random.randint(3, 9)) for _ in range(count)]
    return ids, [(numpy.diff(each, prepend=WORDS) > 0).astype("int32") for each in ids]


def accuracy(tagger, ids, tags):
    guesses = tagger.ops.to_numpy(tagger.ops.flatten(tagger.predict(ids))).argmax(axis=1)
    return (guesses == numpy.concatenate(tags)).mean()


fix_random_seed(0)
with use_ops("torch", device=sys.argv[1] if sys.argv[1:] else "cpu"):
    tagger = build_tagger()
optimizer, loss = Adam(0.02), SequenceCategoricalCrossentropy()
for _ in range(100):
    ids, tags = sentences(16)
    guesses, backprop = tagger.begin_update(ids)
    backprop(loss.get_grad(guesses, tags))
    tagger.finish_update(optimizer)

on_numpy, test = build_tagger().from_bytes(tagger.to_bytes()), sentences(200)
for model in tagger, on_numpy:
    print(f"Accuracy on {type(model.ops).__name__}: {accuracy(model, *test):.3f}")
