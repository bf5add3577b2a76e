"""thinc's names resolve here, with its parameters."""

import importlib
import inspect

import numpy
import pytest
import thinc
import thinc.api
from helpers import assert_same, rand, run_code
from surface import MODULES, assigned_in, defined_in, importable_from, names_of, with_counterpart

import torchinc.api


def assert_same_parameters(ours, theirs):
    try:
        expected = inspect.signature(theirs).parameters
    except (TypeError, ValueError):  # Not callable, or compiled without a signature.
        return
    actual = inspect.signature(ours).parameters
    assert list(actual)[: len(expected)] == list(expected), theirs
    for name, parameter in expected.items():
        # `Floats2d` and its kin only declare methods, whose defaults are up to the real array.
        is_declared = actual[name].default is ... and getattr(ours, "__isabstractmethod__", False)
        if isinstance(parameter.default, int | float | str | None) and not is_declared:
            assert actual[name].default == parameter.default, (theirs, name)
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert actual[name].kind is parameter.kind, (theirs, name)


@pytest.mark.parametrize("name", MODULES)
def test_module(name):
    theirs, ours = with_counterpart(name)
    # Pickles name the layers' callbacks, and pass them their arguments by position.
    for callback in {"forward", "forward_v2", "tuplify_forward", "init"} & set(vars(theirs)):
        counts = (len(inspect.signature(getattr(m, callback)).parameters) for m in (ours, theirs))
        assert len(set(counts)) == 1
    for exported in getattr(theirs, "__all__", ()):
        assert hasattr(ours, exported)
        if not inspect.ismodule(getattr(theirs, exported)):
            assert_same_parameters(getattr(ours, exported), getattr(theirs, exported))


@pytest.mark.parametrize("name", MODULES)
def test_functions_classes_and_methods(name):
    theirs, ours = with_counterpart(name)
    for member, value in defined_in(theirs).items():
        counterpart = getattr(ours, member)
        assert_same_parameters(counterpart, value)
        for attribute in dir(value) if inspect.isclass(value) else ():
            if attribute[0] != "_" and inspect.isroutine(method := getattr(value, attribute)):
                assert_same_parameters(getattr(counterpart, attribute), method)
            elif attribute[0] != "_" and isinstance(getattr(value, attribute), property):
                assert hasattr(counterpart, attribute)


@pytest.mark.parametrize("name", MODULES)
def test_aliases_and_constants(name):
    theirs, ours = with_counterpart(name)
    for member in assigned_in(theirs):
        value = getattr(ours, member)
        if isinstance(expected := getattr(theirs, member), float):
            assert value == pytest.approx(expected, rel=1e-15), member
        elif isinstance(expected, str):
            assert value == expected, member


@pytest.mark.parametrize("name", MODULES)
def test_names_that_thinc_merely_imports(name):
    theirs, ours = with_counterpart(name)
    for member in importable_from(theirs) - names_of(theirs) - vars(ours).keys():
        actual, expected = getattr(ours, member), getattr(theirs, member)
        assert member not in getattr(ours, "__all__", ())
        if actual is not expected and inspect.isroutine(expected) | inspect.isclass(expected):
            assert actual.__name__ == expected.__name__ or member.startswith("assert_")
        assert inspect.ismodule(actual) == inspect.ismodule(expected), member


def test_no_name_is_missing_under_the_hook():
    names = {name: sorted(importable_from(with_counterpart(name)[0])) for name in MODULES}
    names["thinc"] = sorted(importable_from(thinc))
    code = f"""
        import importlib

        for module, names in {names}.items():
            print(*(name for name in names if not hasattr(importlib.import_module(module), name)))
    """
    assert sum(map(len, names.values())) > 1800
    assert run_code(code, hook="1") == ""


def test_a_name_that_thinc_lacks_is_an_import_error():
    with pytest.raises(ImportError):
        from torchinc.types import Model  # noqa: F401
    with pytest.raises(ImportError):
        from torchinc.layers.noop import get_width  # noqa: F401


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


def test_other_frameworks_are_imported_only_when_asked_for():
    code = """
        import sys
        asked = []

        class Absent:
            def find_spec(self, name, *args):
                if name in ("tensorflow", "keras", "mxnet", "jax", "h5py", "mypy"):
                    asked.append(name)
                    raise ImportError("absent")

        sys.meta_path.insert(0, Absent())
        from torchinc import api
        api.Linear(2, 2).initialize().to_bytes()
        assert not asked
        for ask in api.enable_tensorflow, api.enable_mxnet, api.JaxOps:
            try:
                ask()
            except ImportError as error:
                print(str(error).split()[-1])
    """
    assert run_code(code).split() == [
        f"'torchinc[{name}]'" for name in ("tensorflow", "mxnet", "jax")
    ]


def test_free_functions_give_thincs_results():
    def results(library):
        ops, numpy_ops, cauchy = (
            importlib.import_module(f"{library}.{name}")
            for name in ("backends.ops", "backends.numpy_ops", "layers.cauchysimilarity")
        )
        numpy.random.seed(0)
        X, backend = rand(3, 4), numpy_ops.NumpyOps()
        Y, backprop = cauchy.inverse(abs(X))
        numpy_ops.cpu_clip_gradient(clipped := rand(9), 0.5)
        return [
            *(function(X) for function in (ops.sigmoid, ops.dsigmoid, ops.dtanh)),
            *(function(backend, X) for function in (ops.gaussian_cdf, ops.gaussian_pdf)),
            ops.backprop_lstm_gates(X, rand(3, 4), rand(3, 16), rand(3, 4), rand(3, 4)),
            *(Y, backprop(X), clipped, numpy_ops.check_seq2col_lengths(backend, None, 3)),
        ]

    assert_same(results("torchinc"), results("thinc"))


def test_gradient_noise():
    gradient = numpy.ones(100_000, "float32")
    torchinc.backends.numpy_ops.add_gradient_noise(gradient, 2, 3)
    assert (gradient.mean(), gradient.std()) == pytest.approx((1, 2 / 4**0.55), rel=0.01)
