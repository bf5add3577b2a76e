"""What the export's check says of each fault, and of none. Run it under the hook.

Usage: export_faults.py FOLDER. It prints each case's report or error as JSON.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import spacy
import torch
from thinc.api import Model, chain, with_array

sys.path.append(str(Path(__file__).parents[1] / "support"))
from random_pipelines import WIDTH, initialized, named

from torchinc._spacy.export import folder as folders
from torchinc._spacy.export import onnx_files
from torchinc._spacy.export.check import Comparison
from torchinc._spacy.export.loader import pipeline as loader
from torchinc._spacy.export.plans import plans_for
from torchinc.export import ExportError, lowering

TEXTS = ["Ada met Bob in Oslo. The cats paid them well!", "One", "Zoë and 42 met"]
NETWORKS = "tok2vec", "tagger", "parser", "ner", "spancat", "entity_linker"
SIZES = {"width": WIDTH, "depth": 1, "embed_size": 200, "window_size": 1, "maxout_pieces": 2}
ENCODER = named("HashEmbedCNN.v2", subword_features=True, pretrained_vectors=False, **SIZES)


def last_layer(nlp, name):
    model = nlp.get_pipe(name).model
    root = model.layers[2] if name in ("parser", "ner") else model
    return [node for node in root.walk(order="dfs_post") if "b" in node.param_names][-1]


def shift(nlp, name, place, amount):
    layer = last_layer(nlp, name)
    bias = layer.get_param("b").copy()
    bias[place] += amount
    layer.set_param("b", bias)


def finding_no_spans():
    """It finds no entity and has no span to label. The best tag is always tied with the next."""
    nlp, listening = spacy.blank("en"), {"model": {"tok2vec": named("Tok2VecListener.v1")}}
    listening["model"]["tok2vec"]["width"] = WIDTH
    suggester = {"@misc": "spacy.ngram_suggester.v1", "sizes": [40]}
    settings = {
        "tok2vec": {"model": ENCODER},
        "parser": {**listening, "min_action_freq": 1},
        "spancat": {**listening, "suggester": suggester},
        "entity_linker": {**listening, "entity_vector_length": 4},
    }
    for name in NETWORKS:
        nlp.add_pipe(name, config=settings.get(name, listening))
    nlp.add_pipe("attribute_ruler")
    tags, moves = last_layer(initialized(nlp), "tagger"), nlp.get_pipe("ner").moves
    tags.set_param("W", tags.get_param("W") * 0)
    tags.set_param("b", tags.ops.asarray1f([1, 1, 0]))
    shift(nlp, "ner", list(map(moves.get_class_name, range(moves.n_moves))).index("O"), 50)
    return nlp


def double(model, X, is_train):
    return X * 2, lambda dY: dY * 2


@spacy.registry.architectures("doubled")
def doubled():
    encoder = spacy.registry.resolve({"model": ENCODER})["model"]
    return chain(encoder, with_array(Model("double", double, dims={"nO": WIDTH})))


lowering(double)(lambda layer: torch.nn.Threshold(1e9, 0.0))


def with_recognizer(encoder=ENCODER, **cfg):
    nlp = spacy.blank("en")
    nlp.add_pipe("ner", config={"model": {"tok2vec": encoder}}).cfg.update(cfg)
    return initialized(nlp)


def cases(root):
    finding_no_spans().to_disk(root / "original")
    folders.export(spacy.load(root / "original"), root / "onnx", TEXTS, str)

    def compared(change, texts=TEXTS):
        original, exported = spacy.load(root / "original"), loader.load(root / "onnx")
        change(original, exported)
        return Comparison(original, exported, plans_for(original), texts)

    def add_rule(original, _):
        original.get_pipe("attribute_ruler").add([[{"ORTH": "cats"}]], {"LEMMA": "cat"})

    def lose(name):
        def change(_, exported):
            exported.get_pipe(name).set_annotations = lambda *_: None

        return change

    def fail_on_one(original, _):
        def ruler(doc):
            return doc if len(doc) > 1 else 1 / 0

        original._components[-1] = "attribute_ruler", ruler

    def with_external_data():
        with patch.object(onnx_files, "MAX_BYTES_IN_GRAPH", 0):
            return folders.export(with_recognizer(), root / "external", TEXTS, str)

    yield "no fault", lambda: compared(lambda *_: None)
    for name in NETWORKS:
        yield f"{name}'s scores", lambda n=name: compared(lambda nlp, _: shift(nlp, n, ..., 0.05))
    yield "not a number", lambda: compared(lambda nlp, _: shift(nlp, "tagger", 2, float("nan")))
    yield "near tie", lambda: compared(lambda nlp, _: shift(nlp, "tagger", 1, 1e-6))
    yield "no tie", lambda: compared(lambda nlp, _: shift(nlp, "tagger", 1, 1e-3))
    yield "lost tags", lambda: compared(lose("tagger"))
    yield "lost heads", lambda: compared(lose("parser"))
    yield "another rule", lambda: compared(add_rule)
    yield "an unusable text", lambda: compared(fail_on_one)
    yield "no usable text", lambda: compared(fail_on_one, ["One"])
    wrong = with_recognizer({"@architectures": "doubled"})
    yield "wrong lowering", lambda: folders.export(wrong, root / "new", TEXTS, str)
    yield "wrong lowering, over an export", lambda: folders.export(wrong, root / "onnx", TEXTS, str)
    yield (
        "unknown setting",
        lambda: folders.export(with_recognizer(odd=1), root / "new", TEXTS, str),
    )
    yield "no network", lambda: folders.export(spacy.blank("en"), root / "new", TEXTS, str)
    yield "external data", with_external_data
    with_recognizer().to_disk(root / "external-original")


if __name__ == "__main__":
    outcomes = {}
    for case, attempt in cases(Path(sys.argv[1])):
        try:
            outcomes[case] = "\n".join(attempt().report())
        except ExportError as error:
            outcomes[case] = f"Refused. {error}"
    print(json.dumps(outcomes))
