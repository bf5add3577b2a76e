"""Lets spaCy load a pipeline whose neural networks are ONNX files.

It needs spaCy and onnxruntime, and neither torch nor torchinc. Import it before `spacy.load`, give
it to spaCy's commands as `--code`, or:

    import pipeline
    nlp = pipeline.load("path/to/this/folder")

The components are spaCy's own, which cut the batches and set the annotations. Only their models
are replaced.
"""

import ctypes
import importlib.util
import inspect
import json
import mmap
import os
import sys
from _queue import SimpleQueue  # gevent replaces `queue`'s with one that other threads can't wake.
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, wraps
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy
import spacy
import srsly
from spacy.attrs import ENT_IOB, ENT_TYPE, IS_SPACE, SENT_START
from spacy.language import Language
from spacy.ml.models.entity_linker import build_span_maker
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.tokens import Doc
from thinc.api import Model, NumpyOps, Ragged, to_numpy

# Otherwise onnxruntime 1.29 and later start to upload telemetry as they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

ARCHITECTURE = "onnx_network.v2"
SETTINGS = "onnxruntime"  # The section of config.cfg that has `threads` and `providers`.
DESCRIPTION, GRAPH = "network.json", "network.onnx"
TRANSFORMERS_FILE = "pipeline_transformers.py"
_CPU = "CPUExecutionProvider"
_MAPPED_BYTES = 100_000_000  # A larger file is mapped, so that its weights aren't in memory twice.
_PARTS_PER_THREAD = 4  # Read at a time: enough to share out evenly, and a bound on their memory.
_UNTRAINABLE = "An exported pipeline can't be trained."
_TOKEN_ATTRIBUTES = {"is_space": IS_SPACE, "sent_start": SENT_START}

Inputs = dict[str, Any]
Outputs = list[numpy.ndarray]


def load(
    folder: str | Path = Path(__file__).parent,
    *,
    threads: int | None = None,
    providers: Sequence[Any] | None = None,
    **options: Any,
) -> Language:
    """threads: for each network, by default one. More pay off for batches and for transformers.
    providers: onnxruntime's execution providers, by default the CPU's.

    The other options are those of `spacy.load`, such as `disable` and `exclude`.
    """
    root = Path(folder).resolve()
    chosen = {"threads": threads, "providers": providers}
    chosen = {name: value for name, value in chosen.items() if value is not None}
    if (root / "language").is_dir() and not (root / "config.cfg").exists():  # Format 1.
        return _import(f"{__name__}_format_1", root / "pipeline.py").load(root, **chosen, **options)
    _register(root)
    overrides = spacy.util.dict_to_dot(options.pop("config", {}), for_overrides=True)
    overrides |= {f"{SETTINGS}.{name}": value for name, value in chosen.items()}
    return spacy.load(root, config=overrides, **options)


class Session:
    """onnxruntime's, for the process that made it."""

    def __init__(
        self, source: str | bytes, weights: Mapping[str, Any], threads: int, providers: list[Any]
    ) -> None:
        """source: an ONNX file's path, or its content. weights: any files of its external data."""
        self._process, self._calls = os.getpid(), list[None]()
        is_on_cpu = providers == [_CPU]
        self._is_forkable = is_on_cpu and threads == 1
        self._threads = threads if is_on_cpu else 1  # Those that can each take a batch.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # It would keep a plan for each size of input.
        # The arena never gives memory back, and threads that run small operators queue for it.
        options.enable_cpu_mem_arena = False
        # The networks run in turn, and one's spinning threads would slow down the next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if is_on_cpu:  # There the fused operator is slower than its parts.
            options.add_session_config_entry(
                "optimization.disable_specified_optimizers", "SkipLayerNormFusion"
            )
        if weights:
            contents = list(weights.values())
            options.add_external_initializers_from_files_in_memory(
                list(weights), contents, list(map(len, contents))
            )
        # A config has lists where onnxruntime wants a provider and its options as a tuple.
        pairs = [each if isinstance(each, str) else tuple(each) for each in providers]
        self._session = onnxruntime.InferenceSession(source, options, providers=pairs)

    def is_usable(self) -> bool:
        """A forked process inherits no threads, and perhaps a lock that a call was holding."""
        if self._process != os.getpid() and self._is_forkable and not self._calls:
            self._process = os.getpid()
        return self._process == os.getpid()

    def run(self, outputs: Sequence[str], batches: Sequence[Inputs]) -> list[Outputs]:
        """Batches are independent. Threads share them out most evenly with the largest first."""
        self._calls.append(None)
        try:
            if 1 < self._threads < len(batches):
                return _SideBySide(self._session, outputs, batches).run(workers=self._threads - 1)
            return [self._session.run(outputs, each) for each in batches]
        finally:
            self._calls.pop()

    def __del__(self, getpid: Any = os.getpid, leak: Any = ctypes.pythonapi.Py_IncRef) -> None:
        """To free an inherited session, onnxruntime would wait forever for its threads.

        The defaults are there because Python may have cleared this module's names by now.
        """
        if self._process != getpid() and hasattr(self, "_session"):
            leak(self._as_pointer(self._session))

    _as_pointer = ctypes.py_object


class _SideBySide:
    """A batch to each of a session's threads, which is faster than dividing each operator."""

    def __init__(self, session: Any, outputs: Sequence[str], batches: Sequence[Inputs]) -> None:
        self._session, self._outputs, self._batches = session, outputs, batches
        # The caller keeps the first and the last. Idle workers can help it, but it can't help them.
        self._waiting = iter(range(1, len(batches) - 1))
        self._done, self._stopped = dict[int, Outputs](), SimpleQueue[None]()

    def run(self, workers: int) -> list[Outputs]:
        for _ in range(workers):
            self._start_next()
        try:
            for index in chain([0], self._waiting, [len(self._batches) - 1]):
                self._done[index] = self._run_here(index)
        finally:
            deque(self._waiting, maxlen=0)  # After an error or Ctrl-C, the workers find no more.
            for _ in range(workers):
                self._stopped.get()
        # A worker gets only an error's text. The same batch raises it here.
        return [self._done.get(i) or self._run_here(i) for i in range(len(self._batches))]

    def _run_here(self, index: int) -> Outputs:
        return self._session.run(self._outputs, self._batches[index])

    def _on_finished(self, results: Outputs, index: int, error: str) -> None:
        """onnxruntime calls this on the worker, with no results after an error."""
        self._done[index] = results
        self._start_next()

    def _start_next(self) -> None:
        try:
            index = next(self._waiting)
            self._session.run_async(self._outputs, self._batches[index], self._on_finished, index)
        except Exception:  # None is left, or it can't start. A worker has nowhere to raise that.
            self._stopped.put(None)


class Network:
    """A component's files, with a session for each ONNX graph among them.

    folder: where the files have just been read from, if anywhere.
    """

    def __init__(
        self, files: dict[str, Any], threads: int, providers: list[Any], folder: Path | None = None
    ) -> None:
        self.files, self._settings = files, (threads, providers)
        self.description = json.loads(files[DESCRIPTION])
        self._sessions = {
            name: Session(str(folder / name), {}, *self._settings) if folder else self._open(name)
            for name in files
            if name.endswith(".onnx")
        }
        self.transformer = None
        if "transformer" in self.description:
            build = spacy.registry.misc.get("onnx_transformer.v2")
            self.transformer = build(self.description["transformer"], files)

    def __reduce__(self) -> tuple:
        return Network, (self.contents(), *self._settings)

    def contents(self) -> dict[str, bytes]:
        return {name: bytes(content) for name, content in self.files.items()}

    def _open(self, name: str) -> Session:
        weights = {each: self.files[each] for each in self.files if each == f"{name}.data"}
        return Session(bytes(self.files[name]), weights, *self._settings)

    def run(self, name: str, outputs: Sequence[str], batches: Sequence[Inputs]) -> list[Outputs]:
        if not self._sessions[name].is_usable():
            self._sessions[name] = self._open(name)
        return self._sessions[name].run(outputs, batches)

    def parts(self, docs: Sequence[Doc]) -> Iterator[slice]:
        """Where documents can't affect each other, few enough at a time to bound the memory."""
        limit, start, tokens = self.description["tokens_at_once"], 0, 0
        for end, doc in enumerate(docs if limit else ()):
            if tokens and len(doc) and tokens + len(doc) > limit:
                yield slice(start, end)
                start, tokens = end, 0
            tokens += len(doc)
        yield slice(start, len(docs))

    def __call__(
        self,
        docs: Sequence[Doc],
        parts: Iterable[slice],
        outputs: Sequence[str],
        spans: Ragged | None = None,
    ) -> Iterator[Outputs]:
        """The outputs for each part. A part must have a token, and a span if spans are given."""
        threads = max(self._settings[0], 1)  # Zero leaves the number to onnxruntime.
        inputs = (self._inputs(docs[part], _spans_of(spans, part)) for part in parts)
        for batches in spacy.util.minibatch(inputs, _PARTS_PER_THREAD * threads):
            yield from self.run(GRAPH, outputs, batches)

    def _inputs(self, docs: Sequence[Doc], spans: Ragged | None) -> Inputs:
        pieces = self.transformer(docs, self.run) if self.transformer else None
        inputs = {}
        for spec in self.description["inputs"]:
            inputs[spec["name"]] = array = self._read(docs, spec, spans, pieces)
            if spec.get("refuses_zero") and not array.all():
                raise ValueError(f"All sequences must have a length > 0: {spec['refuses_zero']}.")
        return inputs

    def _read(self, docs: Sequence[Doc], spec: dict[str, Any], spans: Any, pieces: Any) -> Any:
        source, width = spec["source"], spec["shape"][-1]
        if source == "lengths":
            return numpy.array(list(map(len, docs)), numpy.int64)
        if source == "features":
            return _attributes(docs, spec["columns"]).reshape(-1, width)
        if source == "tensor":
            return _joined([_tensor(doc, width) for doc in docs])
        if source in _TOKEN_ATTRIBUTES:
            return _attributes(docs, _TOKEN_ATTRIBUTES[source])
        if source == "ent_iob":
            return _presets(docs, self.description["labels"])
        if source == "vectors":
            return _static_vectors(docs)
        if source == "characters":
            return _joined([doc.to_utf8_array(width) for doc in docs]).astype(numpy.int64)
        if source.startswith("span"):
            return _span_input(source, spans)
        return spacy.registry.misc.get("onnx_pieces.v2")(docs, spec, pieces)


def _joined(arrays: list[Any]) -> numpy.ndarray:
    return arrays[0] if len(arrays) == 1 else numpy.concatenate(arrays)


def _attributes(docs: Sequence[Doc], columns: Any) -> numpy.ndarray:
    return _joined([doc.to_array(columns) for doc in docs]).view(numpy.int64)


def _tensor(doc: Doc, width: int) -> numpy.ndarray:
    return to_numpy(doc.tensor) if doc.tensor.size else numpy.zeros((len(doc), width), "float32")


def _static_vectors(docs: Sequence[Doc]) -> numpy.ndarray:
    vectors = docs[0].vocab.vectors
    keys = _attributes(docs, vectors.attr).view(numpy.uint64)
    if vectors.mode != "default":
        return to_numpy(vectors.get_batch(keys))
    rows = to_numpy(vectors.find(keys=keys.tolist()))
    return numpy.where(rows[:, None] >= 0, to_numpy(vectors.data[rows]), numpy.float32(0))


def _span_input(source: str, spans: Ragged) -> numpy.ndarray:
    starts, ends = to_numpy(spans.dataXd).astype(numpy.int64).T
    counts = to_numpy(spans.lengths).astype(numpy.int64)
    return {"span_starts": starts, "span_lengths": ends - starts, "span_counts": counts}[source]


def _label_ids(docs: Sequence[Doc], labels: list[str]) -> list[int]:
    """The string id for each place in `labels`, and then those of any other preset entities."""
    known = list(map(docs[0].vocab.strings.__getitem__, labels))
    preset = _attributes(docs, ENT_TYPE).view(numpy.uint64)
    return known + sorted({*preset[preset != 0].tolist()} - {*known})


def _presets(docs: Sequence[Doc], labels: list[str]) -> numpy.ndarray:
    iob = _attributes(docs, ENT_IOB)
    if not iob.any():
        return iob
    places = {label: place for place, label in enumerate(_label_ids(docs, labels))}
    preset = _attributes(docs, ENT_TYPE).view(numpy.uint64).tolist()
    return iob + 4 * (1 + numpy.array(list(map(places.__getitem__, preset)), numpy.int64))


class NetworkModel(Model):
    """A model whose saved state is a folder of files."""

    def __init__(self, threads: int, providers: list[Any]) -> None:
        attrs = {
            "settings": (threads, providers),
            "network": None,
            "include_span_maker": True,  # The entity linker's factory asks for this.
        }
        super().__init__("onnx", _forward, dims={"nO": None}, attrs=attrs, ops=NumpyOps())

    def _adopt(self, files: dict[str, Any], folder: Path | None = None) -> "NetworkModel":
        threads, providers = self.attrs["settings"]
        network = self.attrs["network"] = Network(files, threads, providers, folder)
        self.set_dim("nO", network.description["width"], force=True)
        return self

    def to_bytes(self) -> bytes:
        return srsly.msgpack_dumps(network_of(self).contents())

    def from_bytes(self, data: bytes) -> "NetworkModel":
        return self._adopt(srsly.msgpack_loads(data))

    def to_disk(self, path: Path | str) -> None:
        Path(path).mkdir(exist_ok=True)
        for name, content in network_of(self).files.items():
            # By a rename, as the content may be mapped from the very file that it replaces.
            draft = Path(path, f"{name}.{os.getpid()}.draft")
            draft.write_bytes(content)
            draft.replace(Path(path, name))

    def from_disk(self, path: Path | str) -> "NetworkModel":
        folder = Path(path)
        names = DESCRIPTION, *json.loads((folder / DESCRIPTION).read_bytes())["files"]
        return self._adopt({name: _content(folder / name) for name in names}, folder)


def _content(path: Path) -> bytes | mmap.mmap:
    with path.open("rb") as file:
        # Windows can't replace or delete a file while it is mapped.
        if ".onnx" not in path.suffixes or path.stat().st_size < _MAPPED_BYTES or os.name == "nt":
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def network_of(model: Model) -> Network:
    if model.attrs["network"] is None:
        raise ValueError("This component has no network yet. Load it from disk or from bytes.")
    return model.attrs["network"]


def _forward(model: Model, X: Any, is_train: bool) -> tuple[Any, Callable]:
    if is_train:
        raise NotImplementedError(_UNTRAINABLE)
    network = network_of(model)
    spec = network.description
    docs, spans = (list(X[0]), X[1]) if spec["kind"] == "spancat" else (list(X), None)
    if spec["kind"] == "transformer":
        transformer: Any = network.transformer
        results = [transformer(docs[part], network.run) for part in network.parts(docs)]
        return [each for result in results for each in result], _no_gradient
    if "sentences_around" in spec:
        spans = build_span_maker(spec["sentences_around"]).predict(docs)
    output = spec["outputs"][0]
    if any(map(len, docs)) and (spans is None or spans.lengths.any()):
        parts = (each for each in network.parts(docs) if spans is None or spans.lengths[each].any())
        rows = _joined([each for (each,) in network(docs, parts, [output["name"]], spans)])
    else:
        count = len(docs) if output["shape"][0] == "documents" else 0
        rows = numpy.zeros((count, spec["width"]), numpy.float32)
    return list(_by_document(docs, rows)) if spec["gives_list"] else rows, _no_gradient


def _spans_of(spans: Any, part: slice) -> Ragged | None:
    if spans is None:
        return None
    before, counts = int(spans.lengths[: part.start].sum()), spans.lengths[part]
    return Ragged(spans.dataXd[before : before + int(counts.sum())], counts)


def _by_document(docs: Sequence[Doc], rows: Any) -> Iterator[Any]:
    end = 0
    for doc in docs:
        yield rows[end : (end := end + len(doc))]


def _no_gradient(d_output: Any) -> None:
    raise NotImplementedError(_UNTRAINABLE)


class _StepsInGraph:
    """The graph takes the steps. Its results go into spaCy's states, as if spaCy had taken them."""

    __slots__ = ()

    def greedy_parse(self: Any, docs: Sequence[Doc], drop: float = 0.0) -> list[Any]:
        network, docs = network_of(self.model), list(docs)
        states = self.moves.init_batch(docs)
        parts = list(network.parts(docs)) if any(map(len, docs)) else []
        for part, results in zip(parts, network(docs, parts, self._OUTPUTS)):
            self._record(network, docs[part], states[part], *results)
        return states

    def update(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(_UNTRAINABLE)


class Parser(_StepsInGraph, DependencyParser):
    _OUTPUTS = "head", "label"

    def _record(
        self, network: Network, docs: list[Doc], states: list[Any], offsets: Any, labels: Any
    ) -> None:
        names, id_of = network.description["labels"], self.vocab.strings.__getitem__
        arcs = list(zip(offsets.tolist(), labels.tolist()))
        ids = {label: id_of(names[label]) for label in {*labels.tolist()}}
        for state, own_arcs in zip(states, _by_document(docs, arcs)):
            for child, (offset, label) in enumerate(own_arcs):
                if offset:
                    state.add_arc(child + offset, child, ids[label])


class Recognizer(_StepsInGraph, EntityRecognizer):
    _OUTPUTS = ("entities",)

    def _record(self, network: Network, docs: list[Doc], states: list[Any], entities: Any) -> None:
        ids = _label_ids(docs, network.description["labels"]) if len(entities) else []
        remaining, offset = iter(states), 0
        state = next(remaining)
        for start, end, label in entities.tolist():
            while start >= offset + state.length:
                offset += state.length
                state = next(remaining)
            _advance(state, start - offset)
            state.open_ent(ids[label])
            _advance(state, end - 1 - offset)
            state.close_ent()


def _advance(state: Any, position: int) -> None:
    for _ in range(position - state.B(0)):
        state.push()
        state.pop()


def _add_no_class(model: Model, count: int) -> None:
    """As in spaCy, a label that is added after training is never predicted."""


def _exported(component: Any) -> Any:
    for base, subclass in (DependencyParser, Parser), (EntityRecognizer, Recognizer):
        if isinstance(component, base):
            original = component
            original.model.attrs["resize_output"] = _add_no_class
            component = subclass(original.vocab, original.model, original.name, original.moves)
            component.cfg, component.scorer = original.cfg, original.scorer
    component.from_disk = partial(_from_disk, component)
    return component


def _from_disk(component: Any, path: Path | str, *, exclude: Sequence[str] = ()) -> Any:
    """spaCy's components take their model's state for a single file."""
    type(component).from_disk(component, path, exclude=[*exclude, "model"])
    if "model" not in exclude:
        component.model.from_disk(Path(path, "model"))
    return component


def factory_name(original: str) -> str:
    return f"onnx_{original}_v2"


def _register_factory(name: str, build: Callable, **meta: Any) -> None:
    """Another folder's copy of this file may have come first. The latest is the one imported."""
    if not Language.has_factory(name):
        Language.factory(name, func=build, **meta)
    spacy.registry.factories.register(name, func=build)


def _register_twin(name: str, original: Callable) -> None:
    """A factory with the same settings, scores and `assigns`, whose model is a network."""

    @wraps(original)
    def build(*arguments: Any, **settings: Any) -> Any:
        return _exported(original(*arguments, **settings))

    build.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    meta = Language.get_factory_meta(name)
    defaults = {key: value for key, value in (meta.default_config or {}).items() if key != "model"}
    kept = "assigns", "requires", "retokenizes", "default_score_weights"
    options = {key: getattr(meta, key) for key in kept}
    _register_factory(factory_name(name), build, default_config=defaults, **options)


def _make_model(threads: int, providers: list[Any]) -> Model:
    return NetworkModel(threads, providers)


def _import(name: str, path: Path) -> Any:
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
    return sys.modules[name]


def _register(folder: Path) -> None:
    spacy.registry.architectures.register(ARCHITECTURE, func=_make_model)
    for name, factory in dict(Language.factories).items():
        is_plain = "." not in name and not name.startswith("onnx_") and Language.has_factory(name)
        if is_plain and "model" in inspect.signature(factory).parameters:
            _register_twin(name, factory)
    # `spacy package` copies this file to the folder above the pipeline's.
    versioned = folder.glob(f"{folder.name}-*/{TRANSFORMERS_FILE}")
    for path in filter(Path.exists, (folder / TRANSFORMERS_FILE, *versioned)):
        build = _import(f"{__name__}_transformers", path).register()
        _register_factory("onnx_piece_encoder_v2", build, assigns=["doc._.trf_data"])


# spaCy registers its own and its plugins' factories when the first Language is made. This one is
# thrown away, so it gets a placeholder in place of a tokenizer, which is slow to build.
Language(create_tokenizer=lambda nlp: nlp.make_doc)
_register(Path(__file__).parent)

# spaCy's `--code` runs a file without making it a module, in which pickles could find its classes.
if __name__ not in sys.modules:
    sys.modules[__name__] = ModuleType(__name__)
    vars(sys.modules[__name__]).update(globals())
