"""Python values as bytes that are the same in every process, for saved state and messages."""

import io
import pickle
import sys
from typing import Any

PROTOCOL = 5
_SETS = (set, frozenset)

# The classes that are in no module, such as a notebook's.
_classes: dict[str, type] = {}


def remember(kind: type) -> str:
    """Lets saved values have this class, and returns the name by which they know it."""
    key = f"{kind.__module__}:{kind.__name__}"
    _classes[key] = kind
    return key


def save(value: object) -> bytes:
    """The bytes of `value`. Its classes are saved by name."""
    out = io.BytesIO()
    _Saver(out).dump(value)
    return out.getvalue()


def load(saved: bytes) -> Any:
    """A new copy of the value that was saved."""
    return _Loader(saved).load()


def reduce_tensor(value: Any) -> Any:
    """A PyTorch tensor by its contents, since its own pickle holds its address in memory."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) is not torch.Tensor or value.layout != torch.strided:
        return NotImplemented
    contents = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
    return _tensor, (contents, value.dtype, value.shape, str(value.device), value.requires_grad)


def _tensor(contents: Any, dtype: Any, shape: Any, device: str, requires_grad: bool) -> Any:
    import torch

    flat = torch.from_numpy(contents).view(dtype) if contents.size else torch.empty(0, dtype=dtype)
    return flat.view(shape).to(device).requires_grad_(requires_grad)


def _class(key: str) -> type:
    return _classes[key]


def _is_in_a_module(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ != "__main__" and getattr(module, kind.__name__, None) is kind


class _Saver(pickle.Pickler):
    def __init__(self, out: io.BytesIO) -> None:
        super().__init__(out, PROTOCOL)
        self._sorted: dict[int, tuple[object, list[object]]] = {}

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, type):
            return reduce_tensor(value)
        if _is_in_a_module(value) or value.__module__ == "builtins":
            return NotImplemented
        return _class, (remember(value),)

    def persistent_id(self, value: Any) -> list[object] | None:
        """A set in a fixed order, since each process hashes strings in its own way."""
        if type(value) not in _SETS or all(type(member) is int for member in value):
            return None
        if id(value) not in self._sorted:
            self._sorted[id(value)] = value, [type(value), *sorted(value, key=save)]
        return self._sorted[id(value)][1]


class _Loader(pickle.Unpickler):
    def __init__(self, saved: bytes) -> None:
        super().__init__(io.BytesIO(saved))
        self._sets: dict[int, object] = {}

    def persistent_load(self, listed: list[Any]) -> object:
        return self._sets.setdefault(id(listed), listed[0](listed[1:]))
