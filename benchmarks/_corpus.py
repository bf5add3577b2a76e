"""The text that the benchmarks run on: a CoNLL-U file, or else the topics in Python's own help."""

import sys
from itertools import cycle
from pathlib import Path


def read_documents(corpus: Path | None) -> list[list[str]]:
    """Each document's sentences."""
    if corpus is None:
        from pydoc_data.topics import topics

        paragraphs = (" ".join(p.split()) for text in topics.values() for p in text.split("\n\n"))
        return [text.split(". ") for text in paragraphs if len(text) > 250][:400]
    documents: list[list[str]] = [[]]
    for line in corpus.read_text("utf-8-sig").splitlines():
        if line.startswith("# newdoc"):
            documents.append([])
        elif line.startswith("# text = "):
            documents[-1].append(line.removeprefix("# text = "))
    if not any(documents):
        sys.exit(f"{corpus} has no '# text = ' lines. Is it a CoNLL-U file?")
    return [sentences for sentences in documents if sentences]


def read_texts(corpus: Path | None) -> list[str]:
    return [" ".join(sentences) for sentences in read_documents(corpus)]


def read_sentences(corpus: Path | None) -> list[str]:
    return [sentence for sentences in read_documents(corpus) for sentence in sentences]


def docs_with(tokens: int, nlp, corpus: Path | None) -> list:
    """Documents with at least this many tokens in all, going round the corpus if need be."""
    docs, texts = [], cycle(read_texts(corpus))
    while tokens > 0:
        docs.append(nlp.make_doc(next(texts)))
        tokens -= len(docs[-1])
    return docs


def parsed_docs(corpus: Path | None, count: int) -> list:
    """Ten-sentence documents with tags and parses. Without a corpus they are model-labelled."""
    import spacy
    from spacy.training.converters import conllu_to_docs

    if corpus is not None:
        return list(conllu_to_docs(corpus.read_text("utf-8-sig"), 10, no_print=True))[:count]
    groups = spacy.util.minibatch(read_sentences(None)[: 10 * count], 10)
    return list(spacy.load("en_core_web_sm").pipe(". ".join(group) for group in groups))
