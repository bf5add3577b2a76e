"""spaCy beside a stand-in for cupy, where the driver is too old. Prints what goes wrong."""

import sys
from types import ModuleType

import numpy
import torch

handed_back = []


class ndarray:
    def __init__(self, values):
        self.values, self.shape = values, values.shape
        self.__dlpack_device__ = values.__dlpack_device__

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


def refuse(*args, **options):
    raise RuntimeError("cudaErrorInsufficientDriver")


cupy, cuda, stream, random = modules = [
    ModuleType(name) for name in ("cupy", "cupy.cuda", "cupy.cuda.stream", "cupy.random")
]
vars(cupy).update(__version__="14.2.0", ndarray=ndarray, cuda=cuda, random=random)
cupy.from_dlpack = lambda tensor: handed_back.append(tensor.tolist())
stream.Stream = random.seed = refuse
sys.modules.update({module.__name__: module for module in modules})
torch.cuda.device_count, torch.cuda.is_available = lambda: 1, lambda: False

import spacy  # noqa: E402
from thinc import api  # noqa: E402


def seeding():
    api.fix_random_seed(0)


def parsing():
    with api.use_ops("torch", device="cpu"):
        nlp = spacy.blank("en")
        recognizer = nlp.add_pipe("beam_ner")  # A beam takes spaCy's own steps.
        recognizer.add_label("NAME")
        nlp.initialize()
        nlp("A text.")


def editing():
    api.NumpyOps().clip_gradient(ndarray(numpy.array([4], "f")), 1)
    assert handed_back == [[1]], "cupy's stream wasn't made to wait for the edit"


for action in seeding, parsing, editing:
    try:
        action()
        print(action.__name__, "works")
    except Exception as error:
        print(action.__name__, repr(error))
