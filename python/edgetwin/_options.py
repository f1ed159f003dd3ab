"""A user's class, made with the numbers that the scenario gives for its arguments."""

import inspect
from collections.abc import Mapping
from typing import Any, TypeVar

from ._errors import Misuse

_Base = TypeVar("_Base")


def names(found: object) -> list[str]:
    """The arguments that a scenario can give. An object that is already made takes none."""
    return list(_parameters(found))


def class_of(found: object, base: type[_Base]) -> type[_Base]:
    """`found` or its class, which must be a kind of `base`."""
    kind = found if isinstance(found, type) else type(found)
    if not issubclass(kind, base):
        name = getattr(found, "__name__", kind.__name__)
        raise Misuse(
            f"`{name}` is not a subclass of edgetwin.{base.__name__}, or an instance of one"
        )
    return kind


def arguments(found: object, given: Mapping[str, float]) -> dict[str, Any]:
    """The options that were `given`, each as the type that its argument's default or annotation has."""
    typed: dict[str, Any] = {}
    for name, parameter in _parameters(found).items():
        if name not in given:
            if parameter.default is parameter.empty:
                raise Misuse(f"its argument `{name}` has no default; give it under `options`")
            continue
        hints = [parameter.annotation, type(parameter.default)]
        hint = next((hint for hint in hints if hint in _TYPES), float)
        typed[name] = _TYPES[hint](given[name])
        if typed[name] != given[name]:
            raise Misuse(
                f"its argument `{name}` is of type {_TYPES[hint].__name__}, so not {given[name]}"
            )
    return typed


_TYPES: dict[object, type] = {
    hint: kind for kind in (bool, int, float) for hint in (kind, kind.__name__)
}


def _parameters(found: object) -> dict[str, inspect.Parameter]:
    if not isinstance(found, type):
        return {}
    parameters = inspect.signature(found).parameters
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {name: one for name, one in parameters.items() if one.kind in by_name}
