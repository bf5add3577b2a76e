"""A document's annotations as sets, and how far two pipelines agree on them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from spacy.tokens import Doc

# Each item begins with its offsets in the text, so that tokens needn't be the same to compare them.
Annotations = dict[str, set[tuple[Any, ...]]]

_TOKEN_ATTRIBUTES = {
    "tags": "tag_",
    "parts of speech": "pos_",
    "morphology": "morph",
    "lemmas": "lemma_",
    "dependency labels": "dep_",
}
# What a component sets, by what its factory says that it assigns.
BY_ASSIGNMENT = {
    "token.tag": "tags",
    "token.pos": "parts of speech",
    "token.morph": "morphology",
    "token.lemma": "lemmas",
    "token.dep": "dependency labels",
    "token.head": "heads",
    "token.is_sent_start": "sentences",
    "doc.ents": "entities",
    "token.ent_kb_id": "links",
    "doc.spans": "spans",
    "doc.cats": "best categories",
}


def annotations(doc: Doc) -> Annotations:
    tokens = [(token.idx, token.idx + len(token), token) for token in doc]
    found: Annotations = {"tokens": {(start, end) for start, end, _ in tokens}}
    for kind, name in _TOKEN_ATTRIBUTES.items():
        values = ((start, end, str(getattr(token, name))) for start, end, token in tokens)
        found[kind] = {each for each in values if each[2]}
    found["heads"] = {(start, end, token.head.idx) for start, end, token in tokens if token.dep}
    sentences = doc.sents if len(doc) and doc.has_annotation("SENT_START") else ()
    found["sentences"] = {(each.start_char, each.end_char) for each in sentences}
    found["entities"] = {(each.start_char, each.end_char, each.label_) for each in doc.ents}
    found["links"] = {(e.start_char, e.end_char, e.kb_id_) for e in doc.ents if e.kb_id}
    groups = doc.spans.items()
    found["spans"] = {(s.start_char, s.end_char, s.label_, key) for key, g in groups for s in g}
    best = [max(doc.cats, key=doc.cats.__getitem__)] if doc.cats else []
    found["best categories"] = {(0, len(doc.text), label) for label in best}
    return found


def difference(expected: Doc, found: Doc) -> str | None:
    """An example of how the export's annotations differ from the original's, if they do."""
    theirs, ours = annotations(expected), annotations(found)
    for kind in theirs:
        if differing := theirs[kind] ^ ours[kind]:
            start, end, *values = item = min(differing)
            text, owner = expected.text, "original" if item in theirs[kind] else "export"
            shown = " ".join([repr(text[start:end][:40]), *map(str, values)])
            return f"Among the {kind} in {excerpt(text, start)}, only the {owner} has {shown}."
    return None


def excerpt(text: str, offset: int = 0) -> str:
    return repr(text[max(offset - 20, 0) :][:60])


class Agreement:
    """Counts of each kind of annotation."""

    def __init__(self) -> None:
        self.same, self.expected, self.found = Counter[str](), Counter[str](), Counter[str]()

    def add(self, expected: Doc, found: Doc, kinds: dict[str, str]) -> None:
        """kinds: those to count, each with the name of its row."""
        theirs, ours = annotations(expected), annotations(found)
        for kind, row in kinds.items():
            self.same[row] += len(theirs[kind] & ours[kind])
            self.expected[row] += len(theirs[kind])
            self.found[row] += len(ours[kind])

    def rows(self) -> Iterator[tuple[str, str]]:
        for row, expected in self.expected.items():
            same, found = self.same[row], self.found[row]
            if expected or found:
                precision, recall = (same / total if total else 1 for total in (found, expected))
                yield row, f"precision {precision:7.2%}  recall {recall:7.2%}  of {expected:,}"
            else:
                yield row, "nothing to compare: the original finds none in these texts"
