"""The table that each family of functions fills."""

from collections.abc import Callable
from typing import Any

Form = Callable[..., Any]


class Forms(dict[str, Form]):
    """A family's functions by their names in numpy. As a decorator, it adds one."""

    def __call__(self, form: Form) -> Form:
        self[form.__name__] = form
        return form
