"""Published packages put to use, in a child process, on whichever library it has been given.

Usage: downstream_jobs.py FOLDER [JOB ...]

Each job leaves its findings, or else its traceback, in FOLDER/JOB/. No job uses dropout, whose
masks differ from thinc's.
"""

import itertools
import pickle
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy
import spacy
import thinc
from spacy.training import Example
from thinc.api import (
    Adam,
    NumpyOps,
    SequenceCategoricalCrossentropy,
    fix_random_seed,
    get_current_ops,
    set_dropout_rate,
    to_numpy,
)

WOMEN, MEN = ["Anna", "Maria", "Sarah", "Laura"], ["Peter", "David", "James", "Robert"]
CITIES = ["Oslo", "Lisbon", "Cairo", "Lima"]


def stories(women, men):
    """Texts whose pronouns all mean the first name, though the second would fit as well."""
    for names, pronoun, possessive in (women, "She", "her"), (men, "He", "his"):
        for (first, second), city in zip(itertools.permutations(names, 2), itertools.cycle(CITIES)):
            text = f"{first} met {second} in {city}. {pronoun} had lost {possessive} keys."
            yield text, {first, pronoun, possessive}


def texts():
    return [text for text, _ in stories(WOMEN, MEN)]


def train(nlp, examples, steps):
    optimizer = nlp.initialize(lambda: examples)
    updates = (nlp.update(examples, drop=0.0, sgd=optimizer) for _ in range(steps))
    return [float(sum(losses.values())) for losses in updates]


def reloaded(nlp, folder):
    nlp.to_disk(folder / "pipeline")
    return spacy.load(folder / "pipeline")


def coreferee(folder):
    from coreferee.annotation import Annotator
    from coreferee.manager import CorefereeBroker
    from coreferee.rules import RulesAnalyzerFactory
    from coreferee.tendencies import (
        ENSEMBLE_SIZE,
        DocumentPairInfo,
        TendenciesAnalyzer,
        create_thinc_model,
        generate_feature_table,
    )
    from coreferee.training.loaders import LitBankANNLoader

    CorefereeBroker.set_extensions()
    nlp, docs = spacy.load("en_core_web_md"), []
    rules = RulesAnalyzerFactory().get_rules_analyzer(nlp)
    for text, mentions in stories(WOMEN[:3], MEN[:3]):
        docs.append(doc := nlp(text))
        spans = [(token.idx, token.idx + len(token)) for token in doc if token.text in mentions]
        LitBankANNLoader.load_file(doc, [f"T1 person-1 {a} {b}" for a, b in spans], rules)
    features = generate_feature_table(docs, nlp)
    analyzer = TendenciesAnalyzer(rules, nlp, features)
    X = [DocumentPairInfo.from_doc(doc, analyzer, ENSEMBLE_SIZE, is_train=True) for doc in docs]
    Y = [truth for pairs in X for truth in pairs.training_outputs]

    fix_random_seed(0)
    model = set_dropout_rate(create_thinc_model(), 0.0).initialize(X, Y)
    optimizer, loss, losses = Adam(0.001), SequenceCategoricalCrossentropy(), []
    for _ in range(5):
        guesses, backprop = model.begin_update(X)
        gradient, value = loss(guesses, Y)
        backprop(gradient)
        model.finish_update(optimizer)
        losses.append(float(value))

    annotator = Annotator(nlp, nlp, features, create_thinc_model().from_bytes(model.to_bytes()))
    unseen = [text for text, _ in stories(WOMEN[2:], MEN[2:])]
    unseen += ["The dog chased a cat. It was fast, and they both ran until it got tired.", "Hello."]
    chains = [
        [[doc[mention.root_index].text for mention in chain] for chain in doc._.coref_chains]
        for doc in map(annotator.annotate, nlp.pipe(unseen))
    ]
    return {"losses": losses, "chains": chains}


def sense2vec(folder):
    from sense2vec import Sense2Vec

    nlp = spacy.load("en_core_web_md")
    table = Sense2Vec(shape=(64, 300), senses=["NOUN", "VERB", "PERSON", "GPE"])
    words = {"NOUN": ["keys", "door", "lock", "bread"], "VERB": ["lock", "met", "lost"]}
    for sense, found in {**words, "PERSON": WOMEN + MEN, "GPE": CITIES}.items():
        for frequency, word in enumerate(found, 1):
            table.add(f"{word}|{sense}", to_numpy(nlp.vocab[word].vector), frequency)
    table.to_disk(folder / "table")
    component = nlp.add_pipe("sense2vec").from_disk(folder / "table")
    keys = [token for token in nlp(texts()[0]) if token._.in_s2v]
    neighbours = [token._.s2v_most_similar(2) for token in keys]
    return {
        "keys": [token._.s2v_key for token in keys],
        "vectors": [to_numpy(token._.s2v_vec) for token in keys],
        "neighbour scores": [[float(score) for _, score in found] for found in neighbours],
        "similarities": [float(keys[0]._.s2v_similarity(token)) for token in keys],
        "nearest": component.s2v.most_similar(["door|NOUN", "keys|NOUN"], n=1)[0][0],
        "best sense": component.s2v.get_best_sense("lock"),
    }


# spaCy's parser trains with a dropout of 0.1 that no setting reaches.
@mock.patch.object(NumpyOps, "get_dropout_mask", lambda ops, shape, drop: ops.alloc(shape) + 1)
def spacy_ewc(folder):
    from spacy_ewc.ewc.ewc import EWC
    from spacy_ewc.ner_trainer.ewc_ner_trainer import train_nlp_with_ewc

    nlp = spacy.load("en_core_web_sm", enable="ner")

    def labelled(text, words, label):
        doc = nlp.make_doc(text)
        tags = [f"U-{label}" if token.text in words else "O" for token in doc]
        return Example.from_dict(doc, {"entities": tags})

    ewc = EWC(nlp, [labelled(text, WOMEN + MEN, "PERSON") for text in texts()])
    new_task, optimizer = [labelled(text, ["keys"], "PRODUCT") for text in texts()], Adam(0.001)
    losses = [train_nlp_with_ewc(nlp, new_task, ewc, sgd=optimizer)["ner"] for _ in range(4)]
    return {
        "losses": list(map(float, losses)),
        "fisher": {key: float(value.sum()) for key, value in ewc.fisher_matrix.items()},
        "penalty": ewc.compute_ewc_penalty(),
        "entities": [[(e.text, e.label_) for e in doc.ents] for doc in nlp.pipe(texts()[:4])],
    }


def huspacy(folder):
    import huspacy.components  # noqa: F401  (It registers the factory.)

    nlp = spacy.blank("hu")
    nlp.add_pipe("trainable_lemmatizer_v2", config={"min_tree_freq": 1, "top_k": 3})
    lemmas = {
        "A kutyák a kertben futnak": "a kutya a kert fut",
        "A macskák a házban alszanak": "a macska a ház alszik",
        "Könyveket olvasunk a városban": "könyv olvas a város",
    }
    examples = [
        Example.from_dict(nlp.make_doc(text), {"lemmas": gold.split()})
        for text, gold in lemmas.items()
    ]
    losses = train(nlp, examples, 10)
    docs = reloaded(nlp, folder).pipe([*lemmas, "A lámpák a boltban vannak"])
    return {"losses": losses, "lemmas": [" ".join(token.lemma_ for token in doc) for doc in docs]}


def spacy_wrap(folder):
    import spacy_wrap  # noqa: F401  (It registers the factories.)

    nlp = spacy.blank("en")
    model = {"name": "distilbert/distilbert-base-uncased-finetuned-sst-2-english"}
    nlp.add_pipe("sequence_classification_transformer", config={"model": model})
    docs = list(nlp.pipe(["What a wonderful film.", "It was dull and far too long.", "It exists."]))
    return {
        "labels": [doc._.seq_clf_prediction for doc in docs],
        "scores": [{label: float(score) for label, score in doc.cats.items()} for doc in docs],
        "logits": [to_numpy(doc._.seq_clf_trf_data.tensors[0]) for doc in docs],
    }


def spacy_experimental(folder):
    """Its biaffine parser and coreference component, which wrap torch modules."""
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    for name in "experimental_arc_predicter", "experimental_arc_labeler", "experimental_coref":
        nlp.add_pipe(name, config={"model": {"dropout": 0.0}})
    examples, relations = [], "nsubj ROOT dobj prep pobj punct nsubj aux ROOT poss dobj punct"
    for text, mentions in stories(WOMEN[:2], MEN[:2]):
        doc = nlp.get_pipe("sentencizer")(nlp.make_doc(text))
        gold = {
            "heads": [1, 1, 1, 1, 3, 1, 8, 8, 8, 10, 8, 8],
            "deps": relations.split(),
            "spans": {
                "coref_clusters_1": [(t.idx, t.idx + len(t), "") for t in doc if t.text in mentions]
            },
        }
        examples.append(Example.from_dict(doc, gold))
    losses = train(nlp, examples, 5)
    nlp = reloaded(nlp, folder)
    doc = nlp("Laura met Sarah in Lima. She had lost her keys.")
    scores, _ = nlp.get_pipe("experimental_coref").model.predict([doc])
    return {
        "losses": losses,
        "arcs": [(token.head.i, token.dep_) for token in doc],
        "antecedent scores": numpy.sort(to_numpy(scores)),
    }


def main(root, *jobs):
    for job in jobs:
        folder = Path(root, job)
        folder.mkdir()
        fix_random_seed(0)
        try:
            findings = globals()[job](folder)
        except Exception:
            (folder / "traceback").write_text(traceback.format_exc())
        else:
            (folder / "findings").write_bytes(pickle.dumps(findings))
    print(thinc.__name__, get_current_ops().xp)


if __name__ == "__main__":
    main(*sys.argv[1:])
