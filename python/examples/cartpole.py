"""A Gymnasium task, learned by the A3C agents: balancing a pole (Barto, Sutton and Anderson 1983).

edgetwin run python/examples/cartpole.toml
"""

from typing import Any

import gymnasium


def make() -> gymnasium.Env[Any, Any]:
    return gymnasium.make("CartPole-v1")
