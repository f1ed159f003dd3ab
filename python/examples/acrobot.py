"""A Gymnasium task, learned by the A3C agents: swinging up a two-link pendulum (Sutton 1996).

edgetwin run python/examples/acrobot.toml
"""

from typing import Any

import gymnasium


def make() -> gymnasium.Env[Any, Any]:
    return gymnasium.make("Acrobot-v1")
