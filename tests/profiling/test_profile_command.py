import json
import re

import pytest
from helpers import run

from torchinc._cli._texts import read_texts

TEXTS = ["Zoë met us in Rome.", '{"unclosed', "one\u2028line"]
JSONL = [json.dumps({"id": 1, "text": text}, ensure_ascii=False) for text in TEXTS]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n \n"])
@pytest.mark.parametrize(("name", "lines"), [("a.txt", TEXTS), ("a.JSONL", JSONL), ("a", JSONL)])
def test_texts_as_people_save_them(tmp_path, encoding, newline, name, lines):
    (tmp_path / name).write_bytes(newline.join(["", *lines]).encode(encoding))
    assert list(read_texts(tmp_path / name).values()) == TEXTS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "is not valid JSON"),
        (b"[" * 100_000, "is not valid JSON"),
        (b'{"body": "a"}', 'has no "text" key'),
        (b'{"text": 5}', 'has no "text" key'),
        (b'["a"]', 'has no "text" key'),
        (b'{"text": "\\ud83d"}', "has half of a surrogate pair"),
        (b'{"text": "caf\xe9"}', "is not valid utf-8"),
        (b"a\0b", "has a null byte"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "a"}\r\n\r\n' + line)
    with pytest.raises(ValueError, match=f"a.jsonl, line 3, {cause}"):
        read_texts(tmp_path / "a.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_table_trace_and_page(tmp_path, small_pipeline, device):
    (tmp_path / "texts").write_text("\n".join(JSONL), "utf8")
    options = "--device", device, "--batch-size", 2, "--trace", "trace.json", "--html", "page.html"
    table = run("-m", "torchinc", "profile", small_pipeline, "texts", *options, cwd=tmp_path)
    assert re.findall(r"^(\S+) +(?:3 +)?[\d,]+\.", table, re.M) == [
        *["tokenizer", "tok2vec", "tagger", "parser", "attribute_ruler", "lemmatizer", "ner"],
        *["(outside)", "total"],
    ]
    assert re.search(
        r"fused#\d+ \(4 maxout, 4 layernorm, 4 expand_window, +2 .*\n +4 dropout\)", table
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"tokenizer", "ner", "chain#1 forward"} <= {event.get("name") for event in events}
    assert "Costs most" in (tmp_path / "page.html").read_text("utf8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["blank:en", "absent"], 1, "No such file"),
        (["blank:en", "empty"], 1, "empty has no texts"),
        (["blank:en", "long"], 1, "long, line 2, has 1,000,001 characters"),
        (["absent", "long"], 1, "Can't find model"),
        (["blank:en", "long", "--html", "long"], 2, "need a file each"),
        (["blank:en", "long", "--code", "absent.py"], 1, "absent.py is not one"),
        (["blank:en", "long", "--code", "empty"], 1, "--code takes a .py file"),
        (["blank:en", "long", "--code", "a.py", "--html", "a.py"], 2, "need a file each"),
        (["blank:en", "long", "--trace", "no/trace"], 2, "there is no folder no"),
        (["blank:en", "long", "--batch-size", 0], 2, "at least 1"),
        (["blank:en", "long", "--device", "tpu"], 2, "Unknown device"),
        (["blank:en", "long", "--precision", "half"], 2, "float32 or bfloat16, got 'half'"),
    ],
)
def test_bad_arguments(tmp_path, arguments, status, cause):
    (tmp_path / "empty").write_text(" \n")
    (tmp_path / "long").write_text("a\n" + "b" * 1_000_001)
    message = run("-m", "torchinc", "profile", *arguments, cwd=tmp_path, status=status)
    assert cause in message
    assert "Traceback" not in message
