"""The random generators that Python, NumPy and PyTorch keep for a whole process."""

import pickle
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# The runs of a sweep are built side by side, and share these generators.
_LOCK = threading.RLock()


def seed_all(seed: int) -> None:
    """Seeds Python's generator, NumPy's, and PyTorch's on the CPU if it has been imported."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def states() -> bytes:
    """Something that changes when any of those generators is drawn from."""
    torch = sys.modules.get("torch")
    torchs = torch and torch.get_rng_state().numpy()
    return pickle.dumps((random.getstate(), np.random.get_state(), torchs))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Has the generators follow `seed` for a while, and then go on as they would have.

    Meanwhile PyTorch has one thread. Others would round differently, and spin on into the run.
    """
    with _LOCK:
        torch = sys.modules.get("torch")
        pythons = random.getstate()
        numpys = np.random.get_state()
        torchs = torch and torch.get_rng_state()
        threads = torch and torch.get_num_threads()
        if torch:
            torch.set_num_threads(1)
        seed_all(seed)
        try:
            yield
        finally:
            random.setstate(pythons)
            np.random.set_state(numpys)
            if torch:
                torch.set_rng_state(torchs)
                torch.set_num_threads(threads)
