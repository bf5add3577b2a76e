"""Treating a Model and a spaCy pipeline alike, without importing spaCy."""

from collections.abc import Iterable
from typing import Any


def is_pipeline(model_or_nlp: Any) -> bool:
    return hasattr(model_or_nlp, "pipe_names")


def models_of(model_or_nlp: Any) -> dict[str, Any]:
    """Each component's model by the component's name, disabled ones too. A Model's name is ""."""
    if is_pipeline(model_or_nlp):
        models = {name: getattr(each, "model", None) for name, each in model_or_nlp.components}
        return {name: model for name, model in models.items() if hasattr(model, "walk")}
    if not hasattr(model_or_nlp, "walk"):
        raise TypeError(
            f"Expected a Model or a spaCy pipeline, got {type(model_or_nlp).__name__}. "
            "For one component, pass its `.model`."
        )
    return {"": model_or_nlp}


def distinct(items: Iterable[Any]) -> list[Any]:
    return list({id(item): item for item in items}.values())


def nodes_of(model_or_nlp: Any) -> list[Any]:
    """Each node once, depth first, in an order that depends only on the architecture."""
    models = models_of(model_or_nlp).values()
    return distinct(node for model in models for node in model.walk(order="dfs_pre"))


def shims_of(nodes: Iterable[Any]) -> list[Any]:
    return distinct(shim for node in nodes for shim in node.shims)


def labels_of(model_or_nlp: Any) -> dict[str, list[str]]:
    """What the outputs of each component's model stand for."""
    if not is_pipeline(model_or_nlp):
        return {}
    components = {name: model_or_nlp.get_pipe(name) for name in models_of(model_or_nlp)}
    return {name: list(map(str, getattr(each, "labels", ()))) for name, each in components.items()}
