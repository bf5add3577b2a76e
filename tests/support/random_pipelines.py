"""Pipelines drawn from spaCy's registered architectures and settings, and documents for them."""

import random

import numpy
import spacy
from spacy.kb import InMemoryLookupKB
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.vectors import Vectors

WIDTH = 8
WORDS = ["Ada", "met", "Bob", "in", "Oslo", "and", "the", "cats", "paid", "them", "well"]
WORDS += "42", "Zoë", "😀", ".", ",", "!", " ", "\n"
SPANS_KEYS = "sc", "other"
ATTRIBUTES = (
    *("NORM", "PREFIX", "SUFFIX", "SHAPE", "ORTH", "lower", "SPACY", "IS_SPACE"),
    *("LEMMA", "POS", "TAG", "DEP", "ENT_TYPE"),
)
FACTORIES = (
    *("tagger", "morphologizer", "senter", "trainable_lemmatizer", "textcat", "parser", "ner"),
    *("textcat_multilabel", "spancat", "spancat_singlelabel", "span_finder", "entity_linker"),
)


def named(architecture, **settings):
    return {"@architectures": f"spacy.{architecture}", **settings}


class Draw(random.Random):
    is_floret = has_spans = False

    def embedding_version(self):
        return 2 if self.is_floret else self.one(2, 2, 2, 1)  # Version 1 can't read such vectors.

    def one(self, *choices):
        return self.choice(choices)

    def flag(self):
        return self.one(False, True)

    def embed(self):
        shared = {"width": WIDTH, "include_static_vectors": self.one(False, False, True)}
        version = self.embedding_version()
        if self.one(False, False, True):
            sizes = {"rows": 30, "nM": 2, "nC": self.one(2, 4)}
            feature = self.one("LOWER", "LEMMA", "SHAPE", spacy.attrs.SUFFIX)
            return named(f"CharacterEmbed.v{version}", feature=feature, **sizes, **shared)
        attributes = self.sample(ATTRIBUTES, self.randint(1, 3))
        if self.flag():
            attributes = [spacy.attrs.IDS[name.upper()] for name in attributes]
        rows = [self.randint(5, 60) for _ in attributes]
        return named(f"MultiHashEmbed.v{version}", attrs=attributes, rows=rows, **shared)

    def encode(self):
        sizes = {"width": WIDTH, "depth": self.randint(1, 2)}
        window, version = self.randint(1, 2), self.one(2, 2, 1)
        return self.one(
            named(f"MaxoutWindowEncoder.v{version}", window_size=window, maxout_pieces=2, **sizes),
            named(f"MishWindowEncoder.v{version}", window_size=window, **sizes),
            named("TorchBiLSTMEncoder.v1", dropout=0.0, **sizes),
        )

    def tok2vec(self):
        if self.one(False, False, False, True):
            settings = {"depth": 1, "embed_size": 40, "window_size": 1, "maxout_pieces": 2}
            options = {"subword_features": self.flag(), "pretrained_vectors": self.flag()}
            name = f"HashEmbedCNN.v{self.embedding_version()}"
            return named(name, width=WIDTH, **settings, **options)
        encode = self.encode()
        is_legacy = encode["@architectures"].endswith("WindowEncoder.v1")
        return named(f"Tok2Vec.v{1 if is_legacy else 2}", embed=self.embed(), encode=encode)

    def bag_of_words(self, exclusive):
        version = self.one(3, 3, 2, 1)
        settings = {"ngram_size": self.randint(1, 3), "no_output_layer": False}
        settings |= {"length": 256} if version == 3 else {}
        return named(f"TextCatBOW.v{version}", exclusive_classes=exclusive, **settings)

    def categorizer(self, tok2vec, exclusive):
        shared = {"tok2vec": tok2vec, "exclusive_classes": exclusive}
        poolings = {f"use_reduce_{name}": self.flag() for name in ("first", "last", "max")}
        return self.one(
            self.bag_of_words(exclusive),
            named("TextCatEnsemble.v2", tok2vec=tok2vec, linear_model=self.bag_of_words(exclusive)),
            named(f"TextCatCNN.v{self.one(2, 1)}", **shared),
            named("TextCatParametricAttention.v1", **shared),
            named("TextCatReduce.v1", use_reduce_mean=True, **poolings, **shared),
        )  # TextCatLowData.v1 fails in spaCy itself.

    def steps(self, kind, tok2vec):
        options = {"extra_state_tokens": self.flag(), "use_upper": self.flag()}
        sizes = {"hidden_width": 6, "maxout_pieces": self.randint(1, 3)}
        return named(
            "TransitionBasedParser.v2", state_type=kind, tok2vec=tok2vec, **options, **sizes
        )

    def suggester(self):
        return self.one(
            {"@misc": "spacy.ngram_suggester.v1", "sizes": self.one([1], [2, 3], [1, 2, 40])},
            {"@misc": "spacy.ngram_range_suggester.v1", "min_size": 2, "max_size": 4},
            {"@misc": "spacy.preset_spans_suggester.v1", "spans_key": "other"},
        )

    def component(self, factory, tok2vec):
        """Its config."""
        tagger = named("Tagger.v2", tok2vec=tok2vec, normalize=self.flag())
        tagging = {"model": tagger, "overwrite": self.flag()}
        if factory in ("tagger", "senter"):
            return tagging
        if factory == "morphologizer":
            return {**tagging, "extend": self.flag()}
        if factory == "trainable_lemmatizer":
            backoff = self.one("orth", "lower", None)
            return {**tagging, "top_k": self.one(1, 2, 30), "backoff": backoff, "min_tree_freq": 1}
        if factory.startswith("textcat"):
            return {"model": self.categorizer(tok2vec, factory == "textcat")}
        if factory == "parser":
            # spaCy leaves a span's ends where they were when it merges tokens.
            options = {"learn_tokens": self.flag() and not self.has_spans, "min_action_freq": 1}
            return {"model": self.steps(factory, tok2vec), **options}
        if factory == "ner":
            return {"model": self.steps(factory, tok2vec)}
        if factory == "span_finder":
            limits = {"min_length": self.one(None, 2), "max_length": self.one(None, 3)}
            return {"model": {"tok2vec": tok2vec}, "spans_key": self.one(*SPANS_KEYS), **limits}
        if factory == "entity_linker":
            options = {"incl_prior": self.flag(), "n_sents": self.randint(0, 1)}
            options |= {"threshold": self.one(None, 0.3), "overwrite": self.flag()}
            return {"model": {"tok2vec": tok2vec}, "entity_vector_length": 4, **options}
        reducer = {"@layers": "spacy.mean_max_reducer.v1", "hidden_size": 6}
        config = {"model": {"tok2vec": tok2vec, "reducer": reducer}, "suggester": self.suggester()}
        if factory == "spancat":
            return {**config, "threshold": self.one(0.5, 0.6), "max_positive": self.one(None, 1, 2)}
        return {**config, "allow_overlap": self.flag()}


def gold(vocab):
    doc = Doc(
        vocab,
        ["Ada", "Lovelace", "feeds", "cats", "Bob", "ran", "ice", "cream"],
        tags=["A", "A", "B", "C"] * 2,
        pos=["PROPN", "PROPN", "VERB", "NOUN"] * 2,
        morphs=["", "", "Tense=Pres", "Number=Plur"] * 2,
        lemmas=["Ada", "lovelace", "feed", "cat", "Bob", "run", "ice", "cream"],
        heads=[1, 2, 2, 2, 5, 5, 7, 5],
        deps=["name", "subject", "ROOT", "object", "subject", "ROOT", "subtok", "object"],
        ents=["B-PERSON", "I-PERSON", "O", "B-ORG", "O", "O", "O", "O"],
    )
    doc.cats = {"pets": 1.0, 'odd "${label}"': 0.0, "news": 0.0}
    for key in SPANS_KEYS:
        doc.spans[key] = [Span(doc, 0, 2, "X"), Span(doc, 3, 4, "Y"), Span(doc, 4, 6, "Z")]
    return doc


def _knowledge_base(vocab):
    rng, base = numpy.random.default_rng(0), InMemoryLookupKB(vocab, 4)
    for number in range(3):
        base.add_entity(f"Q{number}", 1, rng.normal(size=4).tolist())
    for word in WORDS:
        if word.strip():
            base.add_alias(word, ["Q0", "Q1", "Q2"], [0.2, 0.3, 0.4])
    return base


def initialized(nlp, seed=0):
    """With labels from a made-up example, and random weights."""
    rng, doc = numpy.random.default_rng(seed), gold(nlp.vocab)
    for _, component in nlp.components:
        if hasattr(component, "set_kb"):
            component.set_kb(_knowledge_base)
    given = Doc(nlp.vocab, [token.text for token in doc])
    given.spans["other"] = [given[0:2]]
    spacy.util.fix_random_seed(seed)
    nlp.initialize(lambda: [Example(given.copy(), doc)] * 3)
    for _, component in nlp.components:
        for node in component.model.walk() if hasattr(component, "model") else ():
            for name in filter(node.has_param, node.param_names):
                shape = node.get_param(name).shape
                scale = 0.05 if node.name == "sparse_linear" else 0.4
                node.set_param(name, rng.normal(name == "G", scale, shape).astype("f"))
    return nlp


def with_vectors(nlp, floret=False):
    data = numpy.random.default_rng(0).normal(size=(9, 5)).astype("f")
    if floret:
        settings = {"mode": "floret", "minn": 2, "maxn": 3, "hash_count": 2}
        nlp.vocab.vectors = Vectors(strings=nlp.vocab.strings, data=data, **settings)
    else:
        for word, vector in zip(WORDS, data):
            nlp.vocab.set_vector(word, vector)
    return nlp


def random_pipeline(seed):
    """Successive seeds go through all of the factories."""
    draw = Draw(seed)
    draw.is_floret = draw.one(False, False, True)
    nlp = with_vectors(spacy.blank("en"), draw.is_floret)
    nlp.batch_size = draw.one(3, 16, 1000)
    factories = [FACTORIES[(2 * seed + each) % len(FACTORIES)] for each in range(2)]
    factories.insert(0, draw.choice([each for each in FACTORIES if each not in factories]))
    draw.has_spans = any(each.startswith("span") for each in factories)
    if "entity_linker" in factories:
        nlp.add_pipe("sentencizer")
    if any(each.startswith("spancat") for each in factories):
        nlp.add_pipe("span_ruler", config={"spans_key": "other", "overwrite": False})
    if is_shared := draw.flag():
        nlp.add_pipe("tok2vec", config={"model": draw.tok2vec()})
    for factory in factories:
        listens = is_shared and draw.one(True, True, False)
        tok2vec = named("Tok2VecListener.v1", width=WIDTH) if listens else draw.tok2vec()
        nlp.add_pipe(factory, config=draw.component(factory, tok2vec))
    initialized(nlp, seed)
    if nlp.has_pipe("span_ruler"):
        nlp.get_pipe("span_ruler").add_patterns([{"label": "X", "pattern": "Ada"}])
    return nlp


def documents(vocab, seed, lengths, presets, has_spans=False):
    """presets: about the share of tokens with each kind. They needn't make sense together."""
    rng, docs = numpy.random.default_rng(seed), []
    labels = numpy.array([0, *map(vocab.strings.add, ("PERSON", "ORG", "NEW"))], "uint64")
    for length in lengths:

        def some(*choices, otherwise=None, length=length):
            picked = (choices[each] for each in rng.integers(len(choices), size=length))
            return [each if rng.random() < presets else otherwise for each in picked]

        words = rng.choice(WORDS, length).tolist()
        doc = Doc(
            vocab, words, sent_starts=some(True, False, False), tags=some("A", "new", otherwise="")
        )
        for token, lemma, link in zip(doc, some("x", "y"), some("Q1", "Q9")):
            token.lemma_, token.ent_kb_id_ = lemma or "", link or ""
        iob = numpy.array(some(3, 3, 3, 2, 1, otherwise=0), "uint64")
        types = rng.choice(labels, length) * ((iob == 3) | (rng.random(length) < presets))
        for place in numpy.flatnonzero(iob == 1):  # spaCy can't list an entity with no beginning.
            iob[place] = 1 if place and iob[place - 1] % 2 else 0
        if length:
            doc.from_array(["ENT_IOB", "ENT_TYPE"], numpy.stack([iob, types], 1))
        if has_spans:
            doc.spans["other"] = [doc[i : i + 2] for i, each in enumerate(some(1)) if each]
        docs.append(doc)
    return docs
