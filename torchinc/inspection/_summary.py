"""A model's outline as a table, a picture and a page."""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import torch

from .._arrays.array import DeviceArray
from .._arrays.naming import name_of
from .._plumbing import tables
from .._storage import files
from ..model._collect import is_pipeline, models_of, nodes_of
from ..model._diagram import draw
from ..model._outline import Item, Outliner, count_of, is_initialized, weights_of
from ._fusion import how_each_runs

_HEADINGS = "layer", "dimensions", "parameters", "dtype", "device", "runs"
_NUMERIC = {_HEADINGS.index("parameters")}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<body style="margin:24px;font:13px/1.4 system-ui,sans-serif;color:#1c2430;background:#fff">
<h1 style="font-size:20px">{title}</h1>
{content}
</body>
</html>
"""


class Summary:
    """What `summary` gives. Layers are numbered as in the profiler."""

    def __init__(self, model_or_nlp: Any) -> None:
        layers, models = nodes_of(model_or_nlp), models_of(model_or_nlp)
        ways = how_each_runs(layers)
        outliner = Outliner(model_or_nlp, lambda layer: ways.get(id(layer), ""))
        names = model_or_nlp.component_names if is_pipeline(model_or_nlp) else [""]
        disabled = getattr(model_or_nlp, "disabled", ())
        parts = [
            (
                tables.printable(name) + " (disabled)" * (name in disabled),
                outliner.outline(models[name]) if name in models else None,
            )
            for name in names
        ]
        # Only text is kept, so a summary holds no weights alive.
        self._rows = [_HEADINGS, *(row for part in parts for row in _rows(*part))]
        self._svg = draw(parts)
        self._total = f"{count_of(weights_of(layers)):,} parameters in {len(layers):,} layers."
        if not all(map(is_initialized, layers)):
            self._total += " Some layers are not initialized."

    def to_svg(self) -> str:
        """The flow of data, from top to bottom."""
        return self._svg

    def to_html(self, path: str | Path | None = None, *, title: str = "Model") -> str:
        """One self-contained page with picture and table. It is also written to any `path`."""
        page = _PAGE.format(title=escape(title), content=self._repr_html_())
        if path is not None:
            files.write_bytes(path, page.encode("utf8", "replace"))
        return page

    def _repr_html_(self) -> str:
        return f"<div>{self._svg}{tables.as_html(self._rows, _NUMERIC)}<p>{self._total}</p></div>"

    def __repr__(self) -> str:
        return "\n".join([*tables.as_text(self._rows, _NUMERIC), "", self._total])


def _rows(component: str, outline: Item | None) -> Iterator[tuple[str, ...]]:
    if component:
        yield component, "" if outline else "no model", "", "", "", ""
    for depth, item in outline.walk(bool(component)) if outline else ():
        name = f"{item.name}: {item.span}" if item.span else item.name + item.numbering
        dtypes = {str(getattr(W, "dtype", "")).removeprefix("torch.") for W in item.weights}
        yield (
            "  " * depth + name,
            " ".join([*item.details, *[f"({item.source})"] * bool(item.source)]),
            f"{item.parameters:,}" if item.parameters else "",
            ", ".join(sorted(dtypes)),
            ", ".join(sorted(set(map(_device_of, item.weights)))),
            item.remark,
        )


def _device_of(weights: Any) -> str:
    if isinstance(weights, DeviceArray | torch.Tensor):
        return name_of(weights.device)
    return tables.printable(getattr(weights, "device", "cpu"))
