"""A spaCy pipeline whose neural networks are the ONNX files beside this one.

It needs spaCy and onnxruntime, and neither torch nor torchinc:

    import pipeline
    nlp = pipeline.load("path/to/this/folder")
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
import spacy
from spacy.attrs import DEP, ENT_IOB, ENT_TYPE, HEAD, IS_SPACE, SENT_START
from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.pipeline._parser_internals.nonproj import deprojectivize
from spacy.tokens import Doc
from spacy.util import minibatch
from thinc.api import Model, to_numpy

FORMAT = 1
ARCHITECTURE, STEPS_FACTORY = "onnx_network.v1", "onnx_steps_v1"
_PRESETS = {"ent_iob": ENT_IOB, "is_space": IS_SPACE, "sent_start": SENT_START}


def load(
    folder: str | Path = Path(__file__).parent, *, threads: int = 1, **options: Any
) -> Language:
    """threads: for each network. More than one pays off only for large batches.

    The other options are those of `spacy.load`, such as `disable` and `exclude`.
    """
    root = Path(folder).resolve()
    description = json.loads((root / "pipeline.json").read_text("utf8"))
    if description["format"] != FORMAT:
        raise ValueError(f"{root} has format {description['format']}. Use its own pipeline.py.")
    nlp = spacy.load(root / "language", **options)
    for entry in description["components"]:
        if "file" in entry and entry["name"] in nlp.component_names:
            component: Any = nlp.get_pipe(entry["name"])
            owner = getattr(component, "model", component)
            owner.network = Network(root / entry["file"], entry, threads, nlp)
            if owner is not component:
                owner.set_dim("nO", entry["outputs"][0]["shape"][1])
    return nlp


class Network:
    def __init__(self, path: Path, entry: dict[str, Any], threads: int, nlp: Language) -> None:
        self.path, self.entry, self.threads = path, entry, threads
        if entry["kind"] in ("parser", "ner"):
            self.label_ids = numpy.array(
                list(map(nlp.vocab.strings.add, entry["labels"])), "uint64"
            )
        self._sessions: dict[int, Any] = {}
        self._session()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sessions": {}}

    def _session(self) -> Any:
        """This process's session. A forked process needs its own, as it inherits no threads."""
        process = os.getpid()
        if process not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = self.threads
            # The networks run in turn, and one's spinning threads would slow down the next.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            self._sessions[process] = onnxruntime.InferenceSession(
                self.path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        return self._sessions[process]

    def __call__(self, docs: Sequence[Doc], *outputs: str) -> list[numpy.ndarray]:
        inputs = {each["name"]: _read(docs, each) for each in self.entry["inputs"]}
        return self._session().run(outputs, inputs)


def _read(docs: Sequence[Doc], spec: dict[str, Any]) -> numpy.ndarray:
    source, width = spec["source"], spec["shape"][-1]
    if source == "lengths":
        return numpy.array(list(map(len, docs)), numpy.int64)
    if source == "features":
        return _attributes(docs, spec["attributes"]).reshape(-1, width)
    if source == "characters":
        return numpy.concatenate([doc.to_utf8_array(width) for doc in docs]).astype(numpy.int64)
    if source == "tensor":
        zeros = (numpy.zeros((len(doc), width), numpy.float32) for doc in docs)
        tensors = [to_numpy(doc.tensor) if doc.tensor.size else z for doc, z in zip(docs, zeros)]
        return numpy.concatenate(tensors)
    if source == "vectors":
        vectors = docs[0].vocab.vectors
        keys = _attributes(docs, vectors.attr).view(numpy.uint64)
        if vectors.mode != "default":
            return to_numpy(vectors.get_batch(keys))
        rows = to_numpy(vectors.find(keys=keys.tolist()))
        return numpy.where(rows[:, None] >= 0, to_numpy(vectors.data[rows]), numpy.float32(0))
    return _attributes(docs, _PRESETS[source])


def _attributes(docs: Sequence[Doc], names: Any) -> numpy.ndarray:
    return numpy.concatenate([doc.to_array(names) for doc in docs]).view(numpy.int64)


def _by_document(docs: Sequence[Doc], rows: numpy.ndarray) -> Iterator[numpy.ndarray]:
    end = 0
    for doc in docs:
        yield rows[end : (end := end + len(doc))]


def _network_of(owner: "NetworkModel | Steps") -> Network:
    if owner.network is None:
        raise RuntimeError(
            "This pipeline needs its ONNX files: open it with pipeline.load(folder)."
        )
    return owner.network


class NetworkModel(Model):
    """Replaces a component's model, so that spaCy's own code sets the annotations."""

    network: Network | None = None

    def __init__(self) -> None:
        super().__init__("onnx", _forward, dims={"nO": None})


def _forward(model: NetworkModel, docs: Sequence[Doc], is_train: bool) -> tuple[Any, Callable]:
    network, docs = _network_of(model), list(docs)
    output = network.entry["outputs"][0]
    if is_train:
        raise NotImplementedError("An exported pipeline can't be trained.")
    is_per_token = output["shape"][0] == "tokens"
    if any(map(len, docs)):
        (rows,) = network(docs, output["name"])
    else:
        rows = numpy.zeros((0 if is_per_token else len(docs), output["shape"][1]), numpy.float32)
    return list(_by_document(docs, rows)) if is_per_token else rows, _no_gradient


def _no_gradient(d_output: Any) -> None:
    raise NotImplementedError("An exported pipeline can't be trained.")


class Steps(Pipe):
    """The parser or the entity recognizer, whose steps are taken within the ONNX graph."""

    network: Network | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def labels(self) -> tuple[str, ...]:
        names = self.network.entry["labels"] if self.network else []
        return tuple(sorted({name.partition("||")[0] for name in names if name}))

    def __call__(self, doc: Doc) -> Doc:
        self._annotate([doc])
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for docs in minibatch(stream, batch_size):
            self._annotate(docs)
            yield from docs

    def _annotate(self, docs: Sequence[Doc]) -> None:
        network, docs = _network_of(self), [doc for doc in docs if len(doc)]
        if not docs:
            return
        is_parser = network.entry["kind"] == "parser"
        values, labels = network(docs, "head" if is_parser else "iob", "label")
        found = numpy.stack((values.view(numpy.uint64), network.label_ids[labels]), axis=1)
        for doc, rows in zip(docs, _by_document(docs, found)):
            (_set_heads if is_parser else _set_entities)(doc, rows)


def _set_heads(doc: Doc, found: numpy.ndarray) -> None:
    rows: Any = numpy.where(found[:, :1] != 0, found, doc.to_array([HEAD, DEP]))
    rows[rows[:, 0] == 0, 1] = doc.vocab.strings.add("ROOT")
    deprojectivize(doc.from_array([HEAD, DEP], rows))


def _set_entities(doc: Doc, found: Any) -> None:
    found[:, 1] = numpy.where(found[:, 1] != 0, found[:, 1], doc.to_array(ENT_TYPE))
    doc.from_array([ENT_IOB, ENT_TYPE], found)


def _make_model() -> Model:
    return NetworkModel()


def _make_steps(nlp: Language, name: str) -> Steps:
    return Steps(name)


# Another folder's copy of this file may have registered them already.
if not Language.has_factory(STEPS_FACTORY):
    spacy.registry.architectures.register(ARCHITECTURE, func=_make_model)
    Language.factory(STEPS_FACTORY, func=_make_steps)
