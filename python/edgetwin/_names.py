"""The objects that a scenario names, as `file.py:name` or `package.module:name`."""

import difflib
import importlib
import importlib.util
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _handover, _sources
from ._errors import Misuse

# The runs of a sweep are built side by side.
_LOCK = threading.RLock()
# When each of the user's files had last been written, as of its import.
_imported: dict[str, int] = {}


def resolve(name: str) -> Any:
    """The object that `name` stands for, as its files are now."""
    source, _, attribute = name.rpartition(":")
    with _LOCK:
        if source.endswith(_handover.SUFFIX):
            return _handover.take(Path(source))
        found: Any = _import(source)
    for part in attribute.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), 1)
            hint = f"; did you mean `{close[0]}`?" if close else ""
            raise Misuse(f"{source} has no `{attribute}`{hint}")
        found = getattr(found, part)
    return found


def sources(name: str) -> list[Path]:
    """The files whose change may change the object. None of them is run."""
    source = name.rpartition(":")[0]
    if source.endswith(_handover.SUFFIX):
        return _handover.sources(Path(source))
    return _files(*_split(source))


def _split(source: str) -> tuple[Path | None, str, Path | None]:
    """The folder that imports start from, the module's name, and its file if it is in no package."""
    path = Path(source)
    if path.suffix != ".py":
        return (path.parent if path.is_absolute() else None), path.name, None
    folder = path.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    module = ".".join(path.with_suffix("").relative_to(folder).parts)
    return folder, module.removesuffix(".__init__"), (path if folder == path.parent else None)


def _files(folder: Path | None, module: str, file: Path | None) -> list[Path]:
    folders = [folder] if folder else []
    start = file or _sources.locate(module.partition(".")[0], folders)
    if start and not folder and not _sources.is_users(start):
        # Of an installed library only the named module counts, as all of it would take seconds.
        start = start.joinpath(*module.split(".")[1:])
        files = [start, start.with_suffix(".py"), start / "__init__.py"]
        return [file for file in files if file.is_file()][:1]
    return _sources.closure([start] if start else [], folders)


def _import(source: str) -> ModuleType:
    folder, module, file = _split(source)
    if source.endswith(".py") and not Path(source).is_file():
        raise Misuse(f"there is no file {source}")
    if folder:
        _Beside.use(folder)
    files = _files(folder, module, file)
    _forget_stale(folder, [file for file in files if folder or _sources.is_users(file)])
    # Python takes a cached file for fresh if it was edited within a second and kept its length.
    caches, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return _run_file(file, module) if file else importlib.import_module(module)
    finally:
        sys.dont_write_bytecode = caches


def _run_file(file: Path, module: str) -> ModuleType:
    # A file such as selectors.py must not take the place of the standard library's.
    if _Beside.find_spec(module) is None or "." in module:
        module = "_edgetwin_" + module.replace(".", "_")
    if getattr(sys.modules.get(module), "__file__", None) != str(file):
        spec = importlib.util.spec_from_file_location(module, file)
        assert spec and spec.loader
        sys.modules[module] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module])
        except BaseException:
            del sys.modules[module]
            raise
    return sys.modules[module]


def _forget_stale(folder: Path | None, files: list[Path]) -> None:
    """Has `files` imported anew if one has been edited, or another folder's have their names."""
    stamps = {str(file): file.stat().st_mtime_ns for file in files}
    loaded = {name: _file_of(module) for name, module in list(sys.modules.items())}
    loaded = {name: path for name, path in loaded.items() if path and not name.endswith("main__")}
    edited: set[str] = set()
    if any(_imported.get(path) != stamps[path] for path in loaded.values() if path in stamps):
        # Any module may hold on to the old one.
        edited = {*_imported, *stamps}
    _imported.update(stamps)
    beside = [file.relative_to(folder) for file in files if folder and folder in file.parents]
    packages = {file.parts[0].removesuffix(".py") for file in beside}
    for name, path in loaded.items():
        is_namesake = name.partition(".")[0] in packages and path not in stamps
        if path in edited or is_namesake and _sources.is_users(Path(path)):
            del sys.modules[name]
    importlib.invalidate_caches()


def _file_of(module: ModuleType) -> str:
    # Asking a lazy module for an attribute would import it.
    return str(vars(module).get("__file__") or "") if type(module) is ModuleType else ""


class _Beside:
    """Finds the modules beside the latest named file before those of any other of the user's folders.

    They never hide the standard library or an installed package, as the front of `sys.path` would.
    """

    folder = ""

    @classmethod
    def use(cls, folder: Path) -> None:
        cls.folder = str(folder)
        if cls.folder not in sys.path:
            sys.path.append(cls.folder)
        if cls not in sys.meta_path:
            sys.meta_path.insert(0, cls)

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None or name in sys.stdlib_module_names:
            return None
        spec = PathFinder.find_spec(name, [cls.folder])
        if spec is None or not spec.has_location:
            return None
        libraries = [entry for entry in sys.path if not _sources.is_users(Path(entry).absolute())]
        return None if PathFinder.find_spec(name, libraries) else spec
