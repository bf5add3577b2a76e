"""The result of a profile, and its table."""

from collections.abc import Callable
from html import escape
from pathlib import Path

from .._plumbing import tables
from .._storage import files
from ._chart import page
from ._rows import Row, by_self_time

_NAME_WIDTH = 60


class Report:
    """A tree of rows, whose self times add up to `wall_time`. Printing it gives a table.

    Work in other threads is recorded too, and comes on top of the wall time.
    """

    def __init__(self, root: Row) -> None:
        self.root = root
        self.wall_time = 0.0
        self._notes: list[str] = []

    @property
    def rows(self) -> list[Row]:
        """Each row below the root, followed by its children."""
        return list(self.root.walk())[1:]

    @property
    def slowest_layer(self) -> Row | None:
        """The layer with the most self time, if any has run."""
        layers = [row for row in self.rows if row.kind == "layer"]
        return max(layers, key=lambda row: row.self_time, default=None)

    def to_html(self, path: str | Path | None = None, *, title: str = "Profile") -> str:
        """One self-contained page with an icicle chart. It is also written to `path`, if given."""
        html = page(self.root, self.slowest_layer, title)
        if path is not None:
            files.write_bytes(path, html.encode("utf8", "replace"))
        return html

    def __str__(self) -> str:
        return "\n".join([*tables.as_text(*self._table()), *self._remarks()])

    def _repr_html_(self) -> str:
        """Jupyter's display."""
        remarks = "".join(f"<p>{escape(line)}</p>" for line in self._remarks() if line)
        return f"<div>{tables.as_html(*self._table())}{remarks}</div>"

    def _table(self) -> tuple[list[list[str]], range]:
        """The cells, and which columns are numbers."""
        columns = self._columns()
        cells = []
        for row in *self.rows, self.root:
            first, *others = _name_lines(row)
            cells.append([first, *(cell(row) for cell in columns.values())])
            cells += [[line, *[""] * len(columns)] for line in others]
        return [["", *columns], *cells], range(1, len(columns) + 1)

    def _remarks(self) -> list[str]:
        def share(row: Row) -> str:
            return f"{row.self_time / (self.root.total_time or 1):.1%} of the time."

        slowest = self.slowest_layer
        findings = [
            f"Costs most: {row._placed_name}{row._own_part}, {share(row)}"
            for row in by_self_time(self.root)[:1]
            if row is not slowest
        ]
        if slowest is not None:
            findings.append(f"Slowest layer: {slowest._placed_name}, {share(slowest)}")
        return [line for group in (self._notes, findings) if group for line in ("", *group)]

    def _columns(self) -> dict[str, Callable[[Row], str]]:
        whole, rows = self.root.total_time or 1, self.rows
        columns: dict[str, Callable[[Row], str]] = {
            "calls": lambda row: _count(row.forward.calls),
            "total ms": lambda row: _milliseconds(row.forward.total_time),
            "self ms": lambda row: _milliseconds(row.forward.self_time),
        }
        if any(row.backprop.calls for row in rows):
            columns = {f"forward {heading}": cell for heading, cell in columns.items()}
            columns["backprop calls"] = lambda row: _count(row.backprop.calls)
            columns["backprop total ms"] = lambda row: _milliseconds(row.backprop.total_time)
            columns["backprop self ms"] = lambda row: _milliseconds(row.backprop.self_time)
        columns["total %"] = lambda row: f"{100 * row.total_time / whole:.1f}"
        columns["self %"] = lambda row: f"{100 * row.self_time / whole:.1f}"
        if any(row.forward.device_time is not None for row in rows):
            columns["device ms"] = lambda row: _milliseconds(_subtotal(row, "device_time"))
            columns["device MB"] = lambda row: f"{_subtotal(row, 'memory') / 1e6:+.1f}"
        return columns


def _name_lines(row: Row) -> list[str]:
    """Indented. A fused row's list of layers goes on below if it is long."""
    indent, (first, *parts) = "  " * (len(row.path) - 1), row.name.split(", ")
    lines = [indent + first]
    for part in parts:
        lines[-1] += ","
        if len(lines[-1]) + len(part) < _NAME_WIDTH:
            lines[-1] += f" {part}"
        else:
            lines.append(f"{indent}    {part}")
    return lines


def _subtotal(top: Row, field: str) -> float:
    costs = [cost for row in top.walk() for cost in (row.forward, row.backprop)]
    return sum(getattr(cost, field) or 0 for cost in costs)


def _count(calls: int) -> str:
    return f"{calls:,}" if calls else ""


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.2f}" if seconds else ""
