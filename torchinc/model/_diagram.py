"""An outline as SVG. Data flows down the middle of each figure, from its top to its bottom."""

from collections.abc import Sequence
from html import escape
from textwrap import wrap
from typing import NamedTuple

from ._outline import Item

_GAP, _MARGIN, _LINE_HEIGHT = 16, 10, 14
_LETTER_WIDTH = 6.7  # Generous for 11.5px text, as the font is the viewer's.
_PAGE_WIDTH = 1500
_INK, _FAINT = "#1c2430", "#566170"
# The fill and the outline.
_LEARNS, _PLAIN = ("#cfe3f8", "#4a84bd"), ("#f3f4f6", "#aab2bd")
_ELSEWHERE, _JOINS = ("#fdeccb", "#c98a1b"), ("#ffffff", _FAINT)
_JOIN_LABELS = {"add": "+", "tuplify": "tuple", "bidirectional": "concatenate"}
_DIMENSIONS = {"nV": "{} rows", "nP": "{} pieces", "nF": "{} tokens", "depth": "depth {}"}
_LEGEND = (_LEARNS, "has weights"), (_PLAIN, "has none"), (_ELSEWHERE, "shared, or a listener")


class _Figure(NamedTuple):
    """It is drawn from (0, 0) downwards, and reaches half its width to either side."""

    width: float
    height: float
    svg: str

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:.0f} {y:.0f})">{self.svg}</g>'


def draw(models: Sequence[tuple[str, Item | None]]) -> str:
    """Each component's name and outline, which is None if it has no model. A Model has no name."""
    figures = [_titled(name, _figure(item)) for name, item in models if item is not None]
    steps = [_box([name], _PLAIN if item is None else _LEARNS) for name, item in models if name]
    legend = [_box([label], colours) for colours, label in _LEGEND]
    parts, width, y = [], 0.0, float(_MARGIN)
    for row, is_in_order in (steps, True), (figures, False), (legend, False):
        x, height = float(_MARGIN), 0.0
        for place, figure in enumerate(row):
            if x > _MARGIN and x + figure.width > _PAGE_WIDTH:
                x, y, height = _MARGIN, y + height + 2 * _GAP, 0
            if is_in_order and place:
                parts.append(_text(x - _GAP, y + 15, "\u2192"))
            parts.append(figure.at(x + figure.width / 2, y))
            x, height = x + figure.width + 2 * _GAP, max(height, figure.height)
            width = max(width, x - _GAP)
        y += height + 1.5 * _GAP * bool(row)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{y:.0f}" '
        f'viewBox="0 0 {width:.0f} {y:.0f}" role="img" font-family="system-ui, sans-serif" '
        f'font-size="11.5" fill="{_INK}" style="max-width:100%;height:auto">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def _figure(item: Item) -> _Figure:
    if item.shape == "layer":
        return _layer(item)
    inner = list(map(_figure, item.children))
    if item.shape == "sequence":
        return _in_turn(inner)
    if item.shape == "branches":
        return _side_by_side(inner, _JOIN_LABELS.get(item.name, item.name))
    if item.shape == "residual":
        return _with_skip(inner[0])
    if item.shape == "repeat":
        return _framed(_in_turn(inner), item.name, is_strong=True)
    label = " ".join([item.name, *item.details, *[_count(item)] * bool(item.weights)])
    # Only a torch module's code says in what order it calls its parts.
    is_in_order = item.shape != "module" or "Sequential" in item.details
    return _framed(_in_turn(inner, is_in_order), label, is_strong=False)


def _count(item: Item) -> str:
    return f"{item.parameters:,} weights"


def _layer(item: Item) -> _Figure:
    settings = dict(each.partition("=")[::2] for each in item.details)
    words = []
    if "nI" in settings and settings["nI"] != settings.get("nO", settings["nI"]):
        words.append(f"{settings.pop('nI')} \u2192 {settings.pop('nO')}")
    elif width := settings.pop("nO", None) or settings.get("nI"):
        words.append(f"{width} wide")
    settings.pop("nI", None)
    if "dirs" in settings:
        words += ["bidirectional"] * (settings.pop("dirs") == "2")
    words += [
        _DIMENSIONS[k].format(v) if k in _DIMENSIONS else f"{k} {v}" for k, v in settings.items()
    ]
    lines = wrap(", ".join(word.strip() for word in words), 22)
    lines += [item.source] if item.source else [_count(item)] * bool(item.parameters)
    is_unset = any(each.endswith("=?") for each in item.details)
    colours = _ELSEWHERE if item.source else _LEARNS if item.parameters or is_unset else _PLAIN
    return _box([f"{item.name} {item.numbering}".strip(), *lines], colours)


def _text(x: float, y: float, text: str, style: str = "", anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


def _box(lines: list[str], colours: tuple[str, str]) -> _Figure:
    width = _LETTER_WIDTH * max(map(len, lines)) + 2 * _MARGIN
    height = _LINE_HEIGHT * len(lines) + 8
    styles = ['font-weight="600"' * (colours != _PLAIN), *[f'fill="{_FAINT}"'] * len(lines)]
    texts = (_text(0, 15 + _LINE_HEIGHT * n, *pair) for n, pair in enumerate(zip(lines, styles)))
    return _Figure(width, height, _rectangle(width, height, *colours) + "".join(texts))


def _rectangle(width: float, height: float, fill: str, stroke: str, style: str = "") -> str:
    return (
        f'<rect x="{-width / 2:.0f}" width="{width:.0f}" height="{height:.0f}" rx="6" '
        f'fill="{fill}" stroke="{stroke}" {style}/>'
    )


def _line(path: str) -> str:
    return f'<path d="{path}" fill="none" stroke="{_FAINT}" stroke-width="1.2"/>'


def _arrow(start: float, end: float) -> str:
    return _line(f"M0 {start:.0f}V{end:.0f}m-4 -5l4 5l4 -5")


def _in_turn(figures: list[_Figure], has_arrows: bool = True) -> _Figure:
    parts, y = list[str](), 0.0
    for figure in figures:
        if parts:
            parts.append(_arrow(y, y + _GAP) if has_arrows else "")
            y += _GAP if has_arrows else _GAP / 2
        parts.append(figure.at(0, y))
        y += figure.height
    return _Figure(max((figure.width for figure in figures), default=0), y, "".join(parts))


def _side_by_side(figures: list[_Figure], label: str) -> _Figure:
    width = sum(figure.width + _MARGIN for figure in figures) - _MARGIN
    bottom = _GAP + max(figure.height for figure in figures) + _MARGIN
    parts, left = list[str](), -width / 2
    for figure in figures:
        x, end = left + figure.width / 2, _GAP + figure.height
        parts += (
            _line(f"M0 0v6H{x:.0f}V{_GAP}M{x:.0f} {end:.0f}V{bottom:.0f}H0"),
            figure.at(x, _GAP),
        )
        left += figure.width + _MARGIN
    return _in_turn([_Figure(width, bottom, "".join(parts)), _box([label], _JOINS)])


def _with_skip(inner: _Figure) -> _Figure:
    plus, side = _box(["+"], _JOINS), inner.width / 2 + _GAP
    whole = _in_turn([_Figure(0, 4, _line("M0 0v4")), inner, plus])
    skip = (
        f"M0 4H{side:.0f}V{whole.height - plus.height / 2:.0f}H{plus.width / 2:.0f}m5 -4l-5 4l5 4"
    )
    label = f'<g transform="rotate(90)">{_text(whole.height / 2, -side - 4, "residual")}</g>'
    return _Figure(2 * (side + _GAP), whole.height, whole.svg + _line(skip) + label)


def _framed(inner: _Figure, label: str, is_strong: bool) -> _Figure:
    """The label keeps to the left half, clear of the line down the middle."""
    letters = max(14, int(inner.width / 2 / _LETTER_WIDTH))
    lines = wrap(label, letters, break_long_words=False) or [""]
    width = max(inner.width + 2 * _MARGIN, 2 * (_LETTER_WIDTH * max(map(len, lines)) + _MARGIN))
    top = _LINE_HEIGHT * len(lines) + 8
    height = top + inner.height + _MARGIN
    dashes, weight = (
        ('stroke-width="1.6"', 'font-weight="700"')
        if is_strong
        else ('stroke-dasharray="4 3"', f'fill="{_FAINT}"')
    )
    parts = [
        _rectangle(width, height, "none", _INK if is_strong else _PLAIN[1], dashes),
        *(
            _text(6 - width / 2, 15 + _LINE_HEIGHT * n, line, weight, "start")
            for n, line in enumerate(lines)
        ),
        _line(f"M0 0V{top}M0 {height:.0f}v-{_MARGIN}"),
        inner.at(0, top),
    ]
    return _Figure(width, height, "".join(parts))


def _titled(name: str, figure: _Figure) -> _Figure:
    if not name:
        return figure
    title = _text(0, 16, name, 'font-size="16" font-weight="700"')
    width = max(figure.width, 1.5 * _LETTER_WIDTH * len(name))
    return _Figure(width, figure.height + 26, title + figure.at(0, 26))
