"""A profile as a web page. Every name is escaped, and the page loads nothing."""

from html import escape
from importlib.resources import files
from string import Template

from ._rows import Row, by_self_time

_LONGEST_RANKING = 8


def page(root: Row, slowest: Row | None, title: str) -> str:
    whole = root.total_time or 1
    ranked = by_self_time(root)[:_LONGEST_RANKING]
    costliest = ranked[0] if ranked else None
    headline = "Nothing ran."
    if costliest is not None:
        name = f"<mark>{escape(costliest._placed_name)}</mark>{costliest._own_part}"
        headline = f"Costs most: {name} &ndash; {_share(costliest, whole)}"
    if slowest is not None and slowest is not costliest:
        layer = f"{escape(slowest._placed_name)} &ndash; {_share(slowest, whole)}"
        headline += f"<br><small>Slowest layer: {layer}</small>"
    return Template(files(__package__).joinpath("chart.html").read_text("utf8")).substitute(
        title=escape(title),
        headline=headline,
        chart=_frame(root, whole, whole, costliest),
        ranking="".join(_rank(row, whole, costliest) for row in ranked),
    )


def _share(row: Row, whole: float) -> str:
    return f"{_duration(row.self_time)}, {row.self_time / whole:.0%} of the time"


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


def _style(row: Row, costliest: Row | None) -> str:
    if row is costliest:
        return "costliest"
    return "container" if row.kind == "layer" and row.children else row.kind


def _frame(row: Row, parent_time: float, whole: float, costliest: Row | None) -> str:
    time = row.total_time
    details = [row.name, f"{_duration(time)} in all, {_duration(row.self_time)} of its own"]
    for phase, cost in ("forward", row.forward), ("backprop", row.backprop):
        if cost.calls:
            details.append(f"{phase}: {cost.calls:,} calls, {_duration(cost.total_time)}")
    tooltip = escape("\n".join(details))
    children = "".join(_frame(child, time or 1, whole, costliest) for child in row.children)
    return (
        f'<div class="frame" style="width:{100 * time / parent_time:.3f}%">'
        f'<button class="{_style(row, costliest)}" title="{tooltip}">'
        f"<span>{escape(row.name)}</span><small>{time / whole:.0%}</small></button>"
        f'<div class="children">{children}</div></div>'
    )


def _rank(row: Row, whole: float, costliest: Row | None) -> str:
    share, style = row.self_time / whole, _style(row, costliest)
    note = " <small>(its own code, not its layers)</small>" if row.children else ""
    return (
        f"<tr><td>{escape(row._placed_name)}{note}</td>"
        f"<td>{_duration(row.self_time)}</td><td>{share:.1%}</td>"
        f'<td><div class="{style}" style="width:{100 * share:.1f}%"></div></td></tr>'
    )
