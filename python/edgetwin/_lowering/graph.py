"""A module's `forward`, read with torch.fx as a chain of layers and residual blocks."""

import threading
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx, nn

from .. import _seeds
from .refusal import NotLowered
from .vocabulary import SPATIAL, describe, describe_call

_SIZES = ("size", "dim", "numel", "getattr", "len")


@dataclass
class Listing:
    shape: tuple[int, int, int]
    layers: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    """The submodules that the layers came from, in order."""
    log_softmax: bool = False


def read(module: nn.Module, batch: Tensor) -> Listing:
    """The layers of `module`, which must be the same in training and in evaluation."""
    listings = []
    for is_training in (False, True):
        module.train(is_training)
        for name, part in module.named_modules():
            if part.training != is_training:
                raise NotLowered(f"`{name}` does not follow the module's train() and eval()")
        listings.append(_Reader(module, batch).listing)
    if listings[0] != listings[1]:
        raise NotLowered("it runs other layers in training than in evaluation")
    return listings[0]


class _Tracer(fx.Tracer):
    """Tracing patches every module in the process, so those of other threads are let through."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.get_ident()

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self._thread:
            return forward(*args, **kwargs)
        return super().call_module(m, forward, args, kwargs)

    def to_bool(self, obj: fx.Proxy) -> bool:
        raise NotLowered("its control flow depends on its input")


def _trace(root: nn.Sequential) -> fx.Graph:
    """A trace is one call, so it stands for all only if the call leaves no mark."""

    def attributes() -> list[object]:
        values = (value for part in root[0].modules() for value in vars(part).values())
        return [len(value) if isinstance(value, list | dict) else id(value) for value in values]

    draws = _seeds.states()
    before = attributes()
    try:
        graph = _Tracer().trace(root)
    except NotLowered:
        raise
    except Exception as error:  # noqa: BLE001 (a user's code can fail on a proxy in any way)
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise NotLowered(f"torch.fx cannot trace it ({cause})") from None
    if _seeds.states() != draws:
        raise NotLowered("its forward draws random numbers")
    if attributes() != before:
        raise NotLowered("its forward changes the module's own attributes")
    return graph


class _Reader:
    def __init__(self, module: nn.Module, batch: Tensor) -> None:
        # As a submodule, it keeps its default arguments, and a lone Linear is a layer.
        self._root = nn.Sequential(module)
        self._is_training = module.training
        graph = _trace(self._root)
        _, *steps, output = graph.nodes
        run = fx.Interpreter(self._root, garbage_collect_values=False, graph=graph)
        try:
            with torch.no_grad():
                run.run(batch.clone())
        except (RuntimeError, ValueError, IndexError):
            raise NotLowered("it fails on a trial batch of random numbers") from None
        self._values = run.env
        self._unread = [node for node in steps if self._is_tensor(node)]
        for node in steps:
            if node.op == "call_module" and not self._is_tensor(node):
                kind = type(self._root.get_submodule(node.target)).__name__
                raise NotLowered(f"its {kind} `{_path(node)}` is not a built-in layer")
            if self._is_tensor(node) and not self._sources(node):
                raise NotLowered(f"it computes with `{_path(node)}`, which no layer puts out")
            if not self._is_tensor(node) and self._sources(node) and _name(node) not in _SIZES:
                raise NotLowered(f"it calls `{_name(node)}`, which is not a built-in layer")
        if not isinstance(last := output.args[0], fx.Node) or not self._is_tensor(last):
            raise NotLowered("it does not return one tensor")
        self.listing = Listing(_shape(batch))
        self._follow(self._lineage(last)[-2::-1])
        if self._unread:
            raise NotLowered(f"its step `{self._unread[0].name}` is not on the way to its output")

    def _is_tensor(self, node: fx.Node) -> bool:
        return isinstance(self._values[node], Tensor)

    def _sources(self, node: fx.Node) -> list[fx.Node]:
        return [source for source in node.all_input_nodes if self._is_tensor(source)]

    def _lineage(self, node: fx.Node) -> list[fx.Node]:
        """The nodes from `node` back to the input. A sum leads to where its paths parted."""
        nodes = [node]
        while sources := self._sources(nodes[-1]):
            nodes.append(sources[0] if len(sources) == 1 else self._paths(nodes[-1])[0][0])
        return nodes

    def _paths(self, total: fx.Node) -> list[list[fx.Node]]:
        """The two paths that end in `total`, each from where they part. The longer comes first."""
        name = _name(total)
        if name not in ("add", "add_", "iadd") or total.kwargs or len(total.args) != 2:
            raise NotLowered(f"it joins tensors by `{name}`, which is not a plain sum")
        paths = [[source] for source in self._sources(total)]
        while paths[0][-1] is not paths[1][-1]:
            later = max(paths, key=lambda path: path[-1])
            sources = self._sources(later[-1])
            if len(sources) != 1:
                raise NotLowered("its skip connections nest or cross")
            later += sources
        return sorted((path[::-1] for path in paths), key=len, reverse=True)

    def _follow(self, nodes: list[fx.Node]) -> None:
        layers = self.listing.layers
        for node in nodes:
            self._unread.remove(node)
            if len(self._sources(node)) == 1:
                self._add(node)
                continue
            main, shortcut = self._paths(node)
            layers.append("branch")
            self._follow(main[1:])
            layers.append("shortcut")
            self._follow(shortcut[1:])
            if layers[-1] == "shortcut":
                layers.pop()
            layers.append("add")

    def _add(self, node: fx.Node) -> None:
        listing = self.listing
        before = self._values[self._sources(node)[0]]
        after = self._values[node]
        if node.op == "call_module":
            path = _path(node)
            layer = describe(self._root.get_submodule(str(node.target)), path, before, after)
            listing.paths.append(path)
        else:
            name = _name(node)
            arguments, keywords = fx.node.map_arg((node.args[1:], node.kwargs), self._values.get)
            layer = describe_call(name, arguments, dict(keywords), before, after, self._is_training)
        if layer is None:
            return
        if listing.log_softmax:
            raise NotLowered("it goes on after a log_softmax")
        if layer.startswith(SPATIAL) and not any(one.startswith(SPATIAL) for one in listing.layers):
            listing.shape = _shape(before)
        if layer == "log_softmax":
            listing.log_softmax = True
        else:
            listing.layers.append(layer)


def _name(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def _path(node: fx.Node) -> str:
    """The name of a submodule or a tensor within the user's module, or else that of the step."""
    root, _, path = str(node.target).partition(".")
    return path if root == "0" else node.name


def _shape(batch: Tensor) -> tuple[int, int, int]:
    if batch.dim() == 4:
        return batch.shape[2], batch.shape[3], batch.shape[1]
    return 1, batch[0].numel(), 1
