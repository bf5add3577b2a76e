"""thinc's names resolve here, with its parameters."""

import importlib
import inspect
import pkgutil

import pytest
import thinc
import thinc.api

import torchinc.api
from torchinc import _other_frameworks

NOT_IMPLEMENTED = ("thinc.mypy", "tensorflow", "mxnet")
NOT_API = (".tests", "._")
MODULES = [
    module.name
    for module in pkgutil.walk_packages(thinc.__path__, "thinc.")
    if not any(part in module.name for part in NOT_API + NOT_IMPLEMENTED)
]


def assert_same_parameters(ours, theirs):
    if ours in (_other_frameworks.MXNetWrapper, _other_frameworks.TensorFlowWrapper):
        return
    try:
        expected = inspect.signature(theirs).parameters
    except (TypeError, ValueError):  # Not callable, or compiled without a signature.
        return
    actual = inspect.signature(ours).parameters
    assert list(actual)[: len(expected)] == list(expected), theirs
    for name, parameter in expected.items():
        if isinstance(parameter.default, int | float | str | None):
            assert actual[name].default == parameter.default, (theirs, name)
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert actual[name].kind is parameter.kind, (theirs, name)


@pytest.mark.parametrize("name", MODULES)
def test_module(name):
    theirs, ours = (importlib.import_module(n) for n in (name, "torchinc" + name[len("thinc") :]))
    # Pickles name the layers' callbacks, and pass them their arguments by position.
    for callback in {"forward", "forward_v2", "tuplify_forward", "init"} & set(vars(theirs)):
        counts = (len(inspect.signature(getattr(m, callback)).parameters) for m in (ours, theirs))
        assert len(set(counts)) == 1
    for exported in getattr(theirs, "__all__", ()):
        assert hasattr(ours, exported)
        if not inspect.ismodule(getattr(theirs, exported)):
            assert_same_parameters(getattr(ours, exported), getattr(theirs, exported))


@pytest.mark.parametrize(
    "name",
    "Ops Model Optimizer Shim PyTorchShim TorchScriptShim PyTorchGradScaler Ragged Padded "  # noqa: SIM905
    "ArgsKwargs CategoricalCrossentropy SequenceCategoricalCrossentropy CosineDistance".split(),
)
def test_methods(name):
    ours, theirs = getattr(torchinc.api, name), getattr(thinc.api, name)
    for method, function in inspect.getmembers(theirs, inspect.isfunction):
        if not method.startswith("_"):
            assert_same_parameters(getattr(ours, method), function)


def test_ops_has_thincs_methods_and_no_more():
    ours, theirs = ({n for n in dir(api.Ops) if n[0] != "_"} for api in (torchinc.api, thinc.api))
    assert ours == theirs and len(ours - {"name", "xp"}) == 113


@pytest.mark.parametrize(
    "name", ["layers", "optimizers", "schedules", "losses", "initializers", "ops"]
)
def test_registry(name):
    ours, theirs = (getattr(library.registry, name).get_all() for library in (torchinc, thinc))
    for key, function in theirs.items():
        if not key.startswith("spacy."):  # spaCy has registered with stock thinc.
            assert_same_parameters(ours[key], function)


@pytest.mark.parametrize("name", ["TensorFlowWrapper", "MXNetWrapper", "enable_tensorflow"])
def test_other_frameworks_are_refused(name):
    with pytest.raises(ImportError, match="does not support"):
        getattr(torchinc.api, name)()
