"""Which of the user's files a module depends on, found without running any of them."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

_NOT_USERS = (Path(sysconfig.get_path("stdlib")), Path(__file__).parent)
_LIBRARIES = ("site-packages", "dist-packages")


def is_users(path: Path) -> bool:
    """Whether `path` is the user's own work, and no part of Python or of an installed library."""
    return not any(map(path.is_relative_to, _NOT_USERS)) and not set(path.parts) & set(_LIBRARIES)


def locate(package: str, folders: Sequence[Path] = ()) -> Path | None:
    """The file or the folder of a top-level module, which is looked for in `folders` first."""
    if package in sys.stdlib_module_names or package == "__main__":
        return None
    for folder in folders:
        if (folder / package / "__init__.py").is_file():
            return folder / package
        if (folder / f"{package}.py").is_file():
            return folder / f"{package}.py"
    try:
        spec = find_spec(package)
    except ValueError:  # It has been imported, but from no file.
        return None
    if spec and spec.has_location and spec.origin:
        origin = Path(spec.origin)
        return origin.parent if spec.submodule_search_locations else origin
    return next((folder / package for folder in folders if (folder / package).is_dir()), None)


def closure(starts: Iterable[Path], folders: Sequence[Path]) -> list[Path]:
    """The source files at `starts`, and the user's files that those import. Packages count whole."""
    found: set[Path] = set()
    seen: set[str] = set()
    waiting = list(starts)
    while waiting:
        place = waiting.pop()
        files = place.rglob("*.py") if place.is_dir() else [place]
        for file in set(filter(Path.is_file, files)) - found:
            found.add(file)
            packages = _imports(file.read_bytes()) - seen
            seen |= packages
            places = (locate(package, folders) for package in packages)
            waiting += [place for place in places if place and is_users(place)]
    return sorted(found)


@lru_cache(maxsize=4096)
def _imports(code: bytes) -> set[str]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):  # Importing it will say what is wrong.
        return set()
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}
