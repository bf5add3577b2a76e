import hashlib

import pytest
import resumable
from helpers import ROOT, assert_same, run
from resumable import build, train

from torchinc import api
from torchinc.checkpoint import _format, load_checkpoint, save_checkpoint
from torchinc.checkpoint._snapshot import dumps


def test_a_run_continued_in_a_new_process_is_bit_identical(tmp_path):
    for name, stops in ("whole", [20]), ("broken", [7, 20]):
        for steps in stops:
            run(resumable.__file__, tmp_path / name, steps)
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "broken").read_bytes()


@pytest.mark.parametrize("make_optimizer", [api.Adam, api.RAdam, api.SGD])
def test_going_back_in_one_process(tmp_path, make_optimizer):
    model, optimizer = build(make_optimizer=make_optimizer)
    train(model, optimizer, 4)
    # Part-way through accumulating gradients.
    Y, backprop = model.begin_update([[1, 2], [3, 4], [5, 6]])
    backprop(Y)
    save_checkpoint(tmp_path / "saved", model, optimizer)
    ends = []
    for _ in range(2):
        train(model, optimizer, 9)
        ends.append(dumps(model, optimizer, None))
        assert load_checkpoint(tmp_path / "saved", model, optimizer) is None
    assert ends[0] == ends[1]


def test_a_run_moves_between_devices(tmp_path):
    def fresh():
        model = api.chain(api.Relu(4, 3), api.Linear(2, 4)).initialize()
        return model, api.Adam(api.decaying(0.1, 0.1))

    def step(model, optimizer):
        Y, backprop = model.begin_update(model.ops.asarray2f([[1, 2, 3], [3, 1, -2]]))
        backprop(Y - 1)
        model.finish_update(optimizer)
        optimizer.step_schedules()
        with model.use_params(optimizer.averages):
            return api.to_numpy(model.predict(model.ops.asarray2f([[1, 2, 3]])))

    on_host = fresh()
    save_checkpoint(tmp_path / "saved", *on_host)
    for device in "sim", "cpu", "sim-mps":
        with api.use_ops("torch", device=device):
            moved = fresh()
            load_checkpoint(tmp_path / "saved", *moved)
            assert_same(step(*moved), step(*on_host))
            save_checkpoint(tmp_path / "saved", *moved)


def resealed(data, change):
    contents = _format.decode(data)
    change(contents)
    return _format.encode(contents)


def flipped(data):
    return data[:900] + bytes([data[900] ^ 1]) + data[901:]


@pytest.mark.parametrize(
    ("options", "damage", "cause"),
    [
        ({}, lambda data: data[:-1], "cut short"),
        ({}, lambda data: data[:30], "cut short"),
        ({}, lambda data: b"", "not a torchinc checkpoint"),
        ({}, flipped, "damaged"),
        ({}, lambda data: data.replace(b"point 3\n", b"point 4\n"), "format 4.*upgrade"),
        ({}, lambda data: resealed(data, lambda saved: saved.pop("extra")), "not valid"),
        ({"width": 8}, bytes, "dimension 'n.' is 8 in the data, and 6"),
        ({"dense": api.Relu}, bytes, "'relu' layer where the model has 'maxout'"),
        ({"make_optimizer": api.SGD}, bytes, "rule was SGD, and is now Adam"),
        ({"make_optimizer": lambda *args, **kwargs: api.Adam()}, bytes, "schedules was {}"),
    ],
)
def test_a_refused_checkpoint_changes_nothing(tmp_path, options, damage, cause):
    saved, ours = build(**options), build()
    train(*saved, 3)
    (tmp_path / "saved").write_bytes(damage(dumps(*saved, None)))
    train(*ours, 2)
    before = dumps(*ours, None)
    with pytest.raises(ValueError, match=f"Cannot load .*saved: .*{cause}"):
        load_checkpoint(tmp_path / "saved", *ours)
    assert dumps(*ours, None) == before


@pytest.mark.parametrize("extra", [object(), {(1, 2): 3}])
def test_an_extra_that_cannot_be_kept_leaves_the_old_file(tmp_path, extra):
    (tmp_path / "saved").write_bytes(b"old")
    with pytest.raises((TypeError, ValueError)):
        save_checkpoint(tmp_path / "saved", *build(), extra=extra)
    assert (tmp_path / "saved").read_bytes() == b"old"


def test_the_state_of_other_models_is_left_alone(tmp_path):
    (model, optimizer), other = build(), build()[0]
    save_checkpoint(tmp_path / "saved", model, optimizer)
    train(other, optimizer, 2)
    theirs = dict(optimizer.nr_update)
    train(model, optimizer, 2)
    load_checkpoint(tmp_path / "saved", model, optimizer)
    assert optimizer.nr_update == theirs


@pytest.mark.parametrize("version", range(1, _format.VERSION + 1))
def test_each_format_opens(version):
    """Each file is from `python tests/programs/resumable.py FILE 7`. Keep them."""
    model, optimizer = build()
    path = ROOT / f"tests/data/format-{version}.checkpoint"
    assert path.read_bytes().startswith(b"torchinc checkpoint %d\n" % version)
    assert load_checkpoint(path, model, optimizer) == {"done": 7}
    assert optimizer.step == optimizer.last_score[0] == max(optimizer.nr_update.values()) == 7
    averages = b"".join(array.tobytes() for array in optimizer.averages.values())
    digest = hashlib.sha256(averages).hexdigest()[:16]
    assert digest == {1: "d333eee5ea03bc6f", 2: "6b8d27a8f83bc358", 3: "655c8792db3ed444"}[version]
