"""A network that is too large for one ONNX file. This takes about 12 GB of memory."""

import spacy
from exported_folders import assert_same_docs, export, load
from random_pipelines import named

TEXTS = ["Ada met Bob in Oslo. The cats paid them well!", "One"]


def test_over_two_gigabytes(tmp_path):
    nlp, width = spacy.blank("en"), 96
    tables = {"attrs": ["NORM", "SHAPE"], "rows": [3_000_000] * 2, "include_static_vectors": False}
    embed = named("MultiHashEmbed.v2", width=width, **tables)
    encode = named("MaxoutWindowEncoder.v2", width=width, depth=1, window_size=1, maxout_pieces=2)
    nlp.add_pipe("tok2vec", config={"model": named("Tok2Vec.v2", embed=embed, encode=encode)})
    nlp.initialize()
    nlp.to_disk(tmp_path / "original")
    expected = list(nlp.pipe(TEXTS))
    export(tmp_path / "original", folder := tmp_path / "exported")
    assert (folder / "tok2vec/model/network.onnx.data").stat().st_size > 2**31
    exported = load(folder, threads=2)
    assert_same_docs(exported.pipe(TEXTS), expected)
    assert_same_docs(exported.pipe(TEXTS, n_process=2), expected)
