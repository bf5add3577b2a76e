"""The import hook and the command, each in a fresh interpreter."""

import pickle

import pytest
import thinc.api
from helpers import assert_same, run, run_code
from layer_cases import CASES, build

WHO = "import thinc; print(thinc.__name__)"


@pytest.mark.parametrize("value,expected", [("1", "torchinc"), ("0", "thinc"), ("true", "thinc")])
def test_environment_variable(value, expected):
    code = "import importlib.util as u; print(u.find_spec('thinc').origin.split('/')[-2])"
    assert run_code(code, hook=value) == expected


@pytest.mark.parametrize("value,loaded", [("1", "['torchinc']"), (None, "[]")])
def test_start_up_loads_nothing_heavy(value, loaded):
    code = "import sys; print(sorted({'torchinc', 'torch', 'numpy'} & set(sys.modules)))"
    assert run_code(code, hook=value) == loaded


def test_install_reaches_subprocesses():
    code = f"""
        import subprocess, sys, torchinc
        torchinc.install()
        torchinc.install()
        subprocess.run([sys.executable, "-c", {WHO!r}], check=True)
    """
    assert run_code(code) == "torchinc"


def test_installing_too_late_says_what_to_move():
    error = run_code("import thinc, torchinc; torchinc.install()", status=1)
    assert "above the first import of thinc" in error


@pytest.mark.parametrize("first", ["thinc.layers.chain", "torchinc.api"])
def test_modules_are_one_object_and_functions_stay_functions(first):
    code = f"""
        import {first}, importlib.util, pkgutil, sys, torchinc.layers
        for module in pkgutil.walk_packages(torchinc.__path__, "torchinc."):
            if "_spacy.export." in module.name and not importlib.util.find_spec("onnxruntime"):
                continue  # Those need the export extra.
            theirs = importlib.import_module(module.name.replace("torchinc", "thinc", 1))
            assert theirs is importlib.import_module(module.name), module.name
            assert theirs.__spec__.name == theirs.__name__
        assert all(callable(getattr(torchinc.layers, name)) for name in torchinc.layers.__all__)
        print("checked")
    """
    assert run_code(code, hook="1") == "checked"


def test_only_three_compiled_modules_come_from_thinc():
    code = """
        import sys, spacy
        nlp = spacy.blank("en")
        nlp.add_pipe("beam_ner").add_label("X")
        nlp.initialize()
        nlp("Some text")
        files = {name: m.__file__ for name, m in sys.modules.items() if name.startswith("thinc")}
        print(*sorted(name for name in files if "/thinc/" in files[name]))
        print(spacy.registry.find("layers", "reduce_mean.v1")["module"])
    """
    compiled = "thinc.backends.cblas thinc.backends.linalg thinc.extra.search"
    assert run_code(code, hook="1").splitlines() == [compiled, "thinc.layers.reduce_mean"]


def test_without_the_hook_stock_thinc_is_left_alone():
    code = """
        import catalogue, confection, numpy, srsly, thinc.api, torch

        def state():
            ours = {key: value for key, value in catalogue.REGISTRY.items() if key[0] == "thinc"}
            seeds = numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
            shared = dict(vars(confection.Config)), srsly.msgpack_encoders.get_all()
            return ours, seeds, shared, thinc.api.Model.global_id, torch.get_num_threads()

        before = state()
        import torchinc.api
        torchinc.api.noop()
        assert state() == before
        print(type(thinc.api.get_ops("numpy")).__module__)
    """
    assert run_code(code) == "thinc.backends.numpy_ops"


def test_thincs_pickles_of_every_layer_load(tmp_path):
    # thinc can't pickle the first two itself, and the last holds a function of ours.
    names = [
        name for name in CASES if name not in ("with_debug", "with_nvtx_range", "with_flatten")
    ]
    cases, optimizer = [build(thinc.api, name) for name in names], thinc.api.Adam(0.1)
    trained, X = cases[names.index("Linear")]
    trained.begin_update(X)[1](trained.predict(X))
    trained.finish_update(optimizer)
    (tmp_path / "in").write_bytes(pickle.dumps((cases, trained, X, optimizer)))
    carry_on = "trained.begin_update(X)[1](-trained.predict(X)); trained.finish_update(optimizer)"
    code = f"""
        import pickle, torchinc.api
        cases, trained, X, optimizer = pickle.load(open("in", "rb"))
        assert type(trained) is torchinc.api.Model
        {carry_on}
        pickle.dump([model.predict(X) for model, X in cases], open("out", "wb"))
        for model, X in cases:
            model.initialize(X)
    """
    run_code(code, hook="1", cwd=tmp_path)
    exec(carry_on)
    assert_same(pickle.loads((tmp_path / "out").read_bytes()), [m.predict(X) for m, X in cases])


@pytest.mark.parametrize("form", ["script", "module", "code"])
def test_run_command(form, tmp_path):
    program = "import sys, thinc; print(thinc.__name__, __name__, sys.argv[1:])"
    (tmp_path / "job.py").write_text(program)
    target = {"script": ["job.py"], "module": ["-m", "job"], "code": ["-c", "from job import *"]}[
        form
    ]
    output = run("-m", "torchinc", "run", *target, "--help", "-m", cwd=tmp_path)
    assert output == f"torchinc {'job' if form == 'code' else '__main__'} ['--help', '-m']"


@pytest.mark.parametrize(
    "arguments,status,message",
    [
        ([], 2, "name a script"),
        (["spacy"], 2, "put -m before"),
        (["-m", "nothing_here"], 1, "No module named nothing_here"),
        (["-c", "raise SystemExit('stopped')"], 1, "stopped"),
    ],
)
def test_run_command_fails_clearly(arguments, status, message):
    assert message in run("-m", "torchinc", "run", *arguments, status=status)


@pytest.mark.parametrize("value,state", [("1", "active"), (None, "not active")])
def test_info(value, state):
    info = dict(
        line.split(None, 1) for line in run("-m", "torchinc", "info", hook=value).splitlines()
    )
    assert info["hook"].startswith(state) and info["devices"].startswith("cpu")
    assert {"torchinc", "torch", "thinc", "spacy", "threads"} <= set(info)


def test_ids_repeat_from_run_to_run_and_in_forked_workers():
    code = """
        import multiprocessing, operator, torch, torchinc.api
        model = torchinc.api.PyTorchWrapper(torch.nn.Linear(1, 1))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(operator.attrgetter("id"), (model,)) == model.id
        print(model.id, model.shims[0].id)
    """
    assert run_code(code) == run_code(code)


def test_spacy_is_adapted_once_it_has_been_imported():
    code = """
        import importlib.util, sys, thinc.api
        assert importlib.util.find_spec("spacy").origin
        assert not {"spacy", "torchinc._spacy"} & set(sys.modules)
        import spacy.tokens
        print(sys.modules["torchinc._spacy"].activate.cache_info().misses)
        print(type(spacy.__loader__).__name__, spacy.__spec__.loader is spacy.__loader__)
    """
    assert run_code(code, hook="1").split() == ["1", "SourceFileLoader", "True"]
