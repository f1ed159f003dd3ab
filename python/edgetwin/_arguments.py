"""Python's values as the command line's arguments."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from numbers import Real
from pathlib import Path

from . import _handover
from ._errors import ScenarioError

Scenario = str | os.PathLike[str] | Mapping[str, object]
"""A built-in scenario's name, a file's path, or a scenario's keys as a dict."""

# It does not follow `out`, so that two runs of one object store the same scenario.
_OBJECTS_FOLDER = Path("runs", "objects")
# The key for which each keyword argument stands.
_OBJECTS = {
    "model": "model.python",
    "data": "data.python",
    "selector": "federation.selector",
    "trainer": "federation.trainer",
    "aggregator": "federation.aggregator",
    "environment": "a3c.environment",
}


class Arguments(ExitStack):
    """A command line. The objects on it keep their names until it is closed."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self.words = [command]

    def add(self, **options: object) -> None:
        """Adds each option that is neither `None` nor `False`."""
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            if value is True:
                self.words.append(flag)
            elif isinstance(value, list | tuple):
                self.words += [f"{flag}={item}" for item in value]
            elif value is not None and value is not False:
                self.words.append(f"{flag}={value}")

    def choose(
        self,
        scenario: Scenario,
        changes: Mapping[str, object] | None,
        objects: Mapping[str, object],
    ) -> None:
        """Adds a scenario with its changes, and the objects that were given by keyword."""
        keys = dict(_keys(changes or {}))
        if isinstance(scenario, Mapping):
            self._set({"name": "scenario", **dict(_keys(scenario))})
            scenario = os.devnull
        self.words.insert(1, os.fspath(scenario))
        self._set(keys)
        for keyword, value in objects.items():
            if keyword not in _OBJECTS:
                raise TypeError(f"unexpected keyword argument {keyword!r}")
            if value is not None:
                name = value if isinstance(value, str) else self._name(value, keyword)
                self._set({_OBJECTS[keyword]: name})

    def word(self, value: object, key: str) -> str:
        """A value as a user would type it, which names it in a sweep's tables."""
        if not isinstance(value, str):
            return self._toml(value, key)
        is_plain = value[:1].isalnum() and "," not in value and not _could_be_toml(value)
        return value if is_plain else self._toml(value, key)

    def _set(self, keys: Mapping[str, object]) -> None:
        self.add(set=[f"{key}={self._toml(value, key)}" for key, value in keys.items()])

    def _toml(self, value: object, key: str) -> str:
        match value:
            case bool() | str():
                return json.dumps(value, ensure_ascii=False)
            case os.PathLike():
                return self._toml(os.fspath(value), key)
            case Real():
                return str(value)
            case Mapping():
                pairs = (
                    f"{json.dumps(name)} = {self._toml(item, key)}" for name, item in value.items()
                )
                return "{ " + ", ".join(pairs) + " }"
            case list() | tuple() | range() if key not in _OBJECTS.values():
                return "[" + ", ".join(self._toml(item, key) for item in value) + "]"
            case None:
                raise ScenarioError(f"{key}: a scenario has no `None`; leave the key out")
        if hasattr(value, "tolist") and key not in _OBJECTS.values():
            return self._toml(value.tolist(), key)
        return self._toml(self._name(value, key), key)

    def _name(self, value: object, key: str) -> str:
        try:
            return self.enter_context(_handover.give(value, _OBJECTS_FOLDER))
        except Exception as error:
            raise ScenarioError(
                f"{key}: the object cannot be saved for the run: {error}"
            ) from error


def _could_be_toml(text: str) -> bool:
    import tomllib

    try:
        return bool(tomllib.loads(f"key = {text}"))
    except tomllib.TOMLDecodeError:
        return False


def _keys(changes: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Each change by its dotted key. A section's dict changes only the keys that it has."""
    for key, value in changes.items():
        if isinstance(value, Mapping) and value and "." not in key:
            yield from ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            yield key, value
