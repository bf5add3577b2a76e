"""Tables of text, for a terminal or a page. What users have named stays text in both."""

from collections.abc import Collection, Sequence
from html import escape

Rows = Sequence[Sequence[str]]


def printable(text: object) -> str:
    """On one line, with no control characters."""
    return "".join(each if each.isprintable() else "\ufffd" for each in " ".join(str(text).split()))


def as_text(rows: Rows, numeric: Collection[int]) -> list[str]:
    """The first row is the headings. The numeric columns are aligned right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    pads = [str.rjust if place in numeric else str.ljust for place in range(len(widths))]
    cells = ([pad(text, width) for pad, text, width in zip(pads, row, widths)] for row in rows)
    return ["  ".join(row).rstrip() for row in cells]


def as_html(rows: Rows, numeric: Collection[int]) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if place in numeric else "left"};white-space:pre;'
            f'padding:1px 10px">{escape(text)}</{tag}>'
            for place, text in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"
