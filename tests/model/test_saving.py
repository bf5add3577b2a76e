import configparser
import os
import stat

import confection
import pytest
import srsly
import torch
from helpers import assert_same, rand

from torchinc import api
from torchinc.api import Config, Linear, PyTorchWrapper, chain


def network(width=4):
    return chain(Linear(4, 3), Linear(width, 4), Linear(2, width)).initialize()


def wrapped(width=4):
    shims = (PyTorchWrapper(torch.nn.Linear(*shape)) for shape in [(4, 4), (4, width)])
    return chain(Linear(4, 3).initialize(), *shims)


def damaged(change):
    message = network().to_dict()
    change(message)
    return srsly.msgpack_dumps(message)


@pytest.mark.parametrize(
    "data,message",
    [
        (network(5).to_bytes(), "dimension 'nO' is 5 in the data, and 4"),
        (Linear(2, 3).to_bytes(), "mismatched structure"),
        (network().to_bytes()[:-9], "damaged or foreign"),
        (b"", "damaged or foreign"),
        (b"\n", "not a saved model"),
        (srsly.msgpack_dumps({"nodes": []}), "not a saved model"),
        (damaged(lambda m: m["params"][3].update(b=rand(7))), "node 3, 'linear': parameter 'b'"),
        (damaged(lambda m: m["params"][3].update(b="text")), "node 3 is damaged"),
        (damaged(lambda m: m["nodes"][3]["refs"].update(x=99)), "node 3 is damaged"),
        (damaged(lambda m: m["shims"][3].append(b"")), "1 shims"),
    ],
    ids=range(10),
)
def test_bad_bytes_are_refused_and_change_nothing(data, message):
    model = network()
    before = model.to_bytes()
    assert not model.can_from_bytes(data)
    with pytest.raises(ValueError, match=message):
        model.from_bytes(data)
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    "model,data",
    [
        (network(), damaged(lambda m: m["attrs"][3].update(x=b"\xc1"))),
        (wrapped(), wrapped(5).to_bytes()),
    ],
    ids=["attribute", "shim"],
)
def test_a_failure_late_in_loading_is_undone(model, data):
    before = model.to_bytes()
    with pytest.raises(ValueError):
        model.from_bytes(data)
    assert model.to_bytes() == before


def test_loading_another_kind_of_layer_warns():
    saved = api.Relu(2, 3).initialize().to_bytes()
    assert Linear().can_from_bytes(saved, strict=False) and not Linear().can_from_bytes(saved)
    with pytest.warns(UserWarning, match="'relu' layer into a 'linear'"):
        Linear().from_bytes(saved)


def test_a_tuple_index_survives():
    model, X = api.array_getitem((0, 1)), rand(3, 3)
    assert_same(model.from_bytes(model.to_bytes()).predict(X), X[0, 1])


def test_custom_attribute_types():
    class Celsius(float):
        pass

    api.serialize_attr.register(Celsius, lambda _, value, name, model: str(value).encode())
    api.deserialize_attr.register(Celsius, lambda _, value, name, model: Celsius(value))
    attrs = {"heat": Celsius(21.5), "secret": api.Unserializable(1)}
    saved = api.Model("m", None, attrs=attrs).to_dict()
    assert saved["attrs"] == [{"heat": b"21.5"}]
    assert api.Model("m", None, attrs={"heat": Celsius(0)}).from_dict(saved).attrs == {"heat": 21.5}


def test_saving_keeps_links_and_permissions(tmp_path):
    real, link, model = tmp_path / "real", tmp_path / "link", network()
    real.touch(0o600)
    link.symlink_to(real)
    model.to_disk(str(link))
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o600
    assert network().from_disk(real).to_bytes() == model.to_bytes()
    assert model.can_from_disk(real) and not model.can_from_disk(tmp_path)


@pytest.mark.parametrize("thing", [network(), wrapped().layers[1].shims[0], Config({"a": {}})])
def test_a_failed_save_leaves_the_old_file(thing, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "saved"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*saved"):
        thing.to_disk(path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_configs_as_people_save_them(encoding, mark, newline, tmp_path):
    path = tmp_path / "config.cfg"
    path.write_text(mark + '[a]\nname = "café"\nn = 1\nm = ${a.n}\n', encoding, newline=newline)
    config = Config().from_disk(path, overrides={"a.n": 2})
    assert config["a"]["name"] == "café" and config["a"]["n"] == 2


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_config_in_another_encoding_is_named(mark, tmp_path):
    path = tmp_path / "config.cfg"
    path.write_bytes(mark + "[a]\né = 1\n".encode("latin-1"))
    with pytest.raises(ValueError, match=r"config.cfg, line 2.*Save it as UTF-8"):
        Config().from_disk(path)


@pytest.mark.parametrize("interpolate", [True, False])
@pytest.mark.parametrize("overrides", [{}, {"b.n": 2}])
def test_configs_read_as_confections_do(interpolate, overrides):
    text, options = "[a]\nm = ${b.n}\n[b]\nn = 1\n", {"interpolate": interpolate}
    ours, theirs = (
        cls(section_order=["b", "a"]).from_str(text, overrides=overrides, **options)
        for cls in (Config, confection.Config)
    )
    assert (ours, vars(ours), ours.to_str()) == (theirs, vars(theirs), theirs.to_str())
    assert isinstance(theirs, Config)


def test_a_table_that_grew_loads():
    def table(rows):
        return api.Model("table", None, dims={"nO": 2}, params={"E": rand(rows, 2)})

    assert table(1).from_bytes(table(5).to_bytes()).get_param("E").shape == (5, 2)


@pytest.mark.parametrize(
    "value", ["false", "True", "null", "None", "0.1", "1e-3", '"a"', "[1]", '{"k": 1}', "${a.no}"]
)
@pytest.mark.parametrize(
    "comment",
    [" # why", "# why", "#why", "\t#why", "#", " ; why", ";why", " // why", "// why", " /* why */"],
)
def test_a_comment_after_a_value_is_refused(value, comment, tmp_path):
    (tmp_path / "my.cfg").write_text(f"[a]\nno = false\nx = {value}{comment}\n")
    with pytest.raises(api.ConfigValidationError, match=r"(?s)my.cfg.*a -> x.*line of its own"):
        Config().from_disk(tmp_path / "my.cfg")


@pytest.mark.parametrize(
    "value", ['[1,# "one\n  2]', "0.1#0.2", "false//why", "${text} # why", "${alias}#why", "1 # $5"]
)
def test_less_usual_comments_are_refused(value):
    text = f'[a]\nno = false\nalias = ${{no}}\ntext = "t"\nx = {value}'
    with pytest.raises(api.ConfigValidationError, match="has a comment"):
        Config().from_str(text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "value",
    [
        *('"1 # \\" # 2"', '["#", " ;"]', "issue #5", "C#", "#fff", "#", ";", "10;20;30"),
        *("http://host/a#b", "${a.text}#part", "${text} #5", "${a:text};${a:text}"),
        *("${a.unset}/*.spacy", "${a.given}#part", "2024/*.spacy", "false\n  # why"),
    ],
)
def test_comment_signs_that_are_text_are_kept(value):
    text = f'[a]\n# note\ntext = "t"\nunset = null\ngiven = null\nx = {value}'
    ours, theirs = (
        cls().from_str(text, overrides={"a.given": "g"}) for cls in (Config, confection.Config)
    )
    assert ours == theirs


@pytest.mark.parametrize("value", ["data/train # the old set", "no ; why", "# why"])
def test_what_may_be_a_comment_after_bare_text_warns(value):
    with pytest.warns(UserWarning, match=r"is the value of a\.x") as caught:
        assert Config().from_str(f"[a]\nx = {value}")["a"]["x"] == value
    assert caught[0].filename == __file__


@pytest.mark.parametrize("text", ["x = 1", "[a]\nx = 1\nx = 2", "[a]\nx = ${b.c}"])
def test_a_config_that_does_not_parse_is_named(text, tmp_path):
    (tmp_path / "my.cfg").write_text(text)
    with pytest.raises((ValueError, configparser.Error), match=r"my\.cfg"):
        Config().from_disk(tmp_path / "my.cfg")


@pytest.mark.parametrize(
    "change,message",
    [
        (lambda params: params.update(b=rand(7)), r"'b' is \(7,\) in the data, and not \(2,\)"),
        (lambda params: params.pop("W"), "has no parameter 'W'"),
    ],
)
def test_weights_are_checked_before_the_model_has_any(change, message):
    saved = Linear(2, 3).initialize().to_dict()
    change(saved["params"][0])
    with pytest.raises(ValueError, match=message):
        Linear().from_dict(saved)
