"""Objects that are given in place of names, kept in files so that they have names too.

A file is one line of JSON, which says what of the user's code it needs, and then a pickle.
"""

import hashlib
import io
import json
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from . import _sources, _state
from ._errors import Misuse

SUFFIX = ".pickle"

# The objects of the commands that are going on, which need not be read back.
_given: dict[Path, object] = {}


@contextmanager
def give(value: object, folder: Path) -> Iterator[str]:
    """Keeps `value` in `folder`, and yields its name. The same value gets the same name."""
    pickler = _Pickler()
    pickler.dump(value)
    pickler.dump(pickler.classes)
    contents = pickler.out.getbuffer()
    places = (_sources.locate(package) for package in sorted(pickler.packages))
    needs = {
        "sources": [str(place) for place in places if place and _sources.is_users(place)],
        "paths": [path for path in map(os.path.abspath, sys.path) if _sources.is_users(Path(path))],
    }
    header = json.dumps(needs).encode() + b"\n"
    digest = hashlib.sha256(header)
    digest.update(contents)
    file = folder.absolute() / (digest.hexdigest()[:16] + SUFFIX)
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{uuid.uuid4().hex}.partial")
        with draft.open("wb") as out:
            out.writelines([header, contents])
        draft.replace(file)
    for kind in pickler.classes:
        _state.remember(kind)
    del pickler, contents

    label = getattr(value, "__name__", type(value).__name__)
    _given[file] = value
    try:
        yield f"{file}:{label if label.isidentifier() else 'function'}"
    finally:
        _given.pop(file, None)


def take(file: Path) -> Any:
    """The object that `file` holds."""
    if file in _given:
        return _given[file]
    if not file.is_file():
        raise Misuse(f"{file} held an object that was given to this run, and is gone")
    with file.open("rb") as contents:
        sys.path += [
            path for path in json.loads(contents.readline())["paths"] if path not in sys.path
        ]
        unpickler = pickle.Unpickler(contents)
        value = unpickler.load()
        for kind in unpickler.load():
            _state.remember(kind)
    return value


def sources(file: Path) -> list[Path]:
    """`file`, and the user's files that its object comes from."""
    with file.open("rb") as contents:
        needs = json.loads(contents.readline())
    return [file, *_sources.closure(map(Path, needs["sources"]), list(map(Path, needs["paths"])))]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the packages that it refers to, and the classes that it copies."""

    def __init__(self, tracks_classes: bool = True) -> None:
        self.out = io.BytesIO()
        super().__init__(self.out, _state.PROTOCOL)
        self.tracks_classes = tracks_classes
        self.packages: set[str] = set()
        self.classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType) and os.path.isfile(value.co_filename):
            # cloudpickle drops the file's name, which a worker's traceback needs.
            return _in_file, (value.replace(co_filename=""), os.path.abspath(value.co_filename))
        if not isinstance(value, type | FunctionType | ModuleType):
            return _state.reduce_tensor(value)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            module = value.__name__ if isinstance(value, ModuleType) else value.__module__
            self.packages.add(str(module).partition(".")[0])
        elif isinstance(value, type) and reduced[0].__name__.startswith("_make_skeleton_"):
            # cloudpickle knows a class by a random number, which would change the file each time.
            self.classes.append(value)
            maker, (*arguments, _, extra), *rest = reduced
            identity = _identity(value) if self.tracks_classes else None
            return maker, (*arguments, identity, extra), *rest
        return reduced


def _in_file(code: CodeType, file: str) -> CodeType:
    return code.replace(co_filename=file)


def _identity(kind: type) -> str:
    pickler = _Pickler(tracks_classes=False)
    pickler.dump(kind)
    return hashlib.sha256(pickler.out.getbuffer()).hexdigest()
