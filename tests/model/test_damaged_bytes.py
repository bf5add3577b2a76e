"""Truncated, mutated and hostile model bytes load whole, with a warning, or not at all.

FUZZ_TRIES=100000 makes it a long run.
"""

import gc
import io
import os
import random
import signal
import subprocess
import sys
import time
import warnings
import zipfile

import pytest
import srsly
import torch
from helpers import rand, run_code

from torchinc import api

TRIES = int(os.environ.get("FUZZ_TRIES", 2000))
ODD_VALUES = [
    None,
    True,
    -1,
    2**63,
    1.5,
    float("nan"),
    "",
    "x",
    b"",
    b"\xc1",
    [],
    {},
    [[]],
    {"": 1},
]
ODD_VALUES += [rand(0), rand(2, 2), rand(3).astype("U4"), rand(3).astype("complex64")]


def encoder():
    embed = api.concatenate(api.HashEmbed(2, 3, column=0), api.HashEmbed(2, 3, column=1))
    model = api.chain(embed, api.Maxout(2, 4, normalize=True, dropout=0.1), api.Softmax(2, 2))
    model.set_ref("embed", embed)
    return model


def with_shims():
    shims = (api.PyTorchWrapper(torch.nn.Linear(2, 2)) for _ in range(2))
    return api.chain(api.Linear(2, 2), *shims)


def mutate_bytes(data, chance):
    data, at = bytearray(data), chance.randrange(len(data))
    match chance.randrange(5):
        case 0:
            del data[at:]
        case 1:
            data[at] ^= 1 << chance.randrange(8)
        case 2:
            data[at : at + chance.randrange(9)] = chance.randbytes(chance.randrange(9))
        case 3:  # The header of a huge list, map or blob.
            data[at : at + 5] = bytes([chance.choice(b"\xdd\xdf\xc6\xdb"), *chance.randbytes(4)])
        case 4:
            source = chance.randrange(len(data))
            data[at : at + 30] = data[source : source + 30]
    return bytes(data)


def mutate_structure(data, chance):
    containers = [message := srsly.msgpack_loads(data)]
    for each in containers:
        items = each.values() if isinstance(each, dict) else each
        containers += [item for item in items if isinstance(item, list | dict) and item]
    victim = chance.choice(containers)
    key = chance.choice(list(victim) if isinstance(victim, dict) else range(len(victim)))
    match chance.randrange(4):
        case 0:
            del victim[key]
        case 1 if isinstance(victim, dict):
            victim[chance.choice(["other", b"W"])] = victim.pop(key)
        case _:
            victim[key] = chance.choice(ODD_VALUES)
    return srsly.msgpack_dumps(message)


def weights(model):
    arrays = [node.maybe_get_param(name) for node in model.walk() for name in node.param_names]
    modules = [shim._model for node in model.walk() for shim in node.shims]
    arrays += [p.detach().numpy() for module in modules for p in module.parameters()]
    return [None if array is None else array.tobytes() for array in arrays]


@pytest.mark.slow
@pytest.mark.parametrize("build", [encoder, with_shims])
@pytest.mark.parametrize("initialized", [True, False])
def test_fuzzing(build, initialized):
    def fresh():
        model = build().initialize() if initialized else build()
        for node in model.walk() if initialized else ():
            for name in node.param_names:
                node.set_param(name, rand(*node.get_param(name).shape))
        return model

    chance, data, loaded = random.Random(initialized), build().initialize().to_bytes(), 0
    model = fresh()
    before = model.to_bytes()
    for _ in range(TRIES // 4):
        mutated = chance.choice([mutate_bytes, mutate_structure])(data, chance)
        old_weights = set(filter(None, weights(model)))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert model.can_from_bytes(mutated) in (True, False)
            try:
                model.from_bytes(mutated)
            except ValueError:
                assert model.to_bytes() == before
                continue
            if old_weights & set(weights(model)):
                assert any(" stay" in str(warning.message) for warning in caught)
            model.from_bytes(model.to_bytes())
        loaded, model = loaded + 1, fresh()
        before = model.to_bytes()
    assert 0 < loaded < TRIES // 6
    assert gc.isenabled()


def compressed_shim():
    message, buffer = with_shims().initialize().to_dict(), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", bytes(10**7))
    message["shims"][2] = [srsly.msgpack_dumps({"config": {}, "state": buffer.getvalue()})]
    return srsly.msgpack_dumps(message)


def edited(change):
    message = with_shims().initialize().to_dict()
    change(message)
    return srsly.msgpack_dumps(message)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's.")
def test_absurd_sizes_are_refused_under_a_memory_cap(tmp_path):
    deep, million = b"\x91" * 500 + b"\x00", (10**6).to_bytes(4, "big")
    cases = [
        (b"\xdd\xff\xff\xff\xff", "ends before"),
        ((b"\xdd" + million) * 1000 + bytes(10**6), "ends before"),
        (b"\xdd" + (10**7).to_bytes(4, "big") + b"\x90" * 10**7, "more than 2,097,152 lists"),
        (b"\x91" * 10**6, "nested more than 100 deep"),
        (deep, "nested more than 100 deep"),
        (edited(lambda m: m["attrs"][1].update(x=deep)), "nested more than 100 deep"),
        (edited(lambda m: m["nodes"][2]["dims"].update(nO=2**62)), "node 2 is damaged"),
        (edited(lambda m: m["params"][1].update(W=rand(0, 2**50))), "node 1 is damaged"),
        (compressed_shim(), "declares 10,000,000"),
    ]
    for number, (data, _) in enumerate(cases):
        (tmp_path / str(number)).write_bytes(data)
    code = f"""
        import resource, torch
        from torchinc.api import Linear, PyTorchWrapper, chain
        model = chain(Linear(2, 2), *(PyTorchWrapper(torch.nn.Linear(2, 2)) for _ in range(2)))
        cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 2**28
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for number in range({len(cases)}):
            try:
                model.from_disk(str(number))
            except ValueError as error:
                print(error)
    """
    messages = run_code(code, cwd=tmp_path).splitlines()
    for message, (_, cause) in zip(messages, cases, strict=True):
        assert cause in message


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_loading_runs_no_pickled_code(tmp_path):
    torch.save({"weight": Payload(tmp_path / "ran")}, buffer := io.BytesIO())
    shim = srsly.msgpack_dumps({"config": {}, "state": buffer.getvalue()})
    with pytest.raises(ValueError, match="Cannot read the PyTorch module's saved weights"):
        with_shims().from_bytes(edited(lambda m: m["shims"][2].__setitem__(0, shim)))
    assert not (tmp_path / "ran").exists()


SAVE_FOR_EVER = """
import itertools, numpy
from torchinc.api import Model
models = [Model("m", None, params={"W": numpy.full(4_000_000, n, "f")}) for n in (1, 2)]
for model in itertools.cycle(models):
    model.to_disk("model")
    print(flush=True)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="It needs signals.")
def test_a_process_killed_while_saving_leaves_a_whole_file(tmp_path):
    def assert_whole():
        model = api.Model("m", None, params={"W": None}).from_disk(tmp_path / "model")
        W = model.get_param("W")
        assert W.shape == (4_000_000,) and W.min() == W.max() in (1, 2)

    command, caught_writing = [sys.executable, "-c", SAVE_FOR_EVER], 0
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as saver:
        try:
            saver.stdout.readline()
            # A stopped process has left on the disk just what a killed one would.
            while caught_writing < 10:
                saver.send_signal(signal.SIGCONT)
                time.sleep(0.003)
                saver.send_signal(signal.SIGSTOP)
                assert os.WIFSTOPPED(os.waitpid(saver.pid, os.WUNTRACED)[1])
                assert_whole()
                caught_writing += len(list(tmp_path.iterdir())) > 1
        finally:
            saver.kill()
    assert_whole()
