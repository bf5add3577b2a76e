"""A profile as a web page. Every name is escaped, and the page loads nothing."""

from html import escape
from importlib.resources import files
from string import Template

from ._rows import Row

_LONGEST_RANKING = 8


def page(root: Row, slowest: Row | None, title: str) -> str:
    whole = root.total_time or 1
    if slowest is None:
        headline = "No layer ran."
    else:
        share = f"{_duration(slowest.self_time)}, {slowest.self_time / whole:.0%} of the time"
        headline = f"Slowest layer: <mark>{escape(slowest._placed_name)}</mark> &ndash; {share}"
    ranked = sorted(list(root.walk())[1:], key=lambda row: -row.self_time)[:_LONGEST_RANKING]
    return Template(files(__package__).joinpath("chart.html").read_text("utf8")).substitute(
        title=escape(title),
        headline=headline,
        chart=_frame(root, whole, whole, slowest),
        ranking="".join(_rank(row, whole, slowest) for row in ranked),
    )


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


def _style(row: Row, slowest: Row | None) -> str:
    if row is slowest:
        return "slowest"
    return "container" if row.kind == "layer" and row.children else row.kind


def _frame(row: Row, parent_time: float, whole: float, slowest: Row | None) -> str:
    time = row.total_time
    details = [row.name, f"{_duration(time)} in all, {_duration(row.self_time)} of its own"]
    for phase, cost in ("forward", row.forward), ("backprop", row.backprop):
        if cost.calls:
            details.append(f"{phase}: {cost.calls:,} calls, {_duration(cost.total_time)}")
    tooltip = escape("\n".join(details))
    children = "".join(_frame(child, time or 1, whole, slowest) for child in row.children)
    return (
        f'<div class="frame" style="width:{100 * time / parent_time:.3f}%">'
        f'<button class="{_style(row, slowest)}" title="{tooltip}">'
        f"<span>{escape(row.name)}</span><small>{time / whole:.0%}</small></button>"
        f'<div class="children">{children}</div></div>'
    )


def _rank(row: Row, whole: float, slowest: Row | None) -> str:
    share = row.self_time / whole
    note = " <small>(its own code, not its layers)</small>" if row.children else ""
    return (
        f"<tr><td>{escape(row._placed_name)}{note}</td>"
        f"<td>{_duration(row.self_time)}</td><td>{share:.1%}</td>"
        f'<td><div class="{_style(row, slowest)}" style="width:{100 * share:.1f}%"></div></td></tr>'
    )
