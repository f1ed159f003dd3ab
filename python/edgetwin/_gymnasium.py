"""A Gymnasium environment as episodes that a seed and the actions decide."""

import copy
import math
import weakref
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from ._errors import Misuse

# The steps after which an episode is cut off, in an environment that states no limit.
_USUAL_TIME_LIMIT = 10_000
# The steps over which an environment must be seen to repeat itself.
_CHECKED_STEPS = 50

Stepped = tuple[NDArray[np.float32], float, bool, bool, bool]


class Task:
    """Gives each episode an environment of its own, so that none depends on those before it."""

    def __init__(self, found: Any) -> None:
        self._found = found
        environment = self._make()
        observations, actions = environment.observation_space, environment.action_space
        environment.close()
        if not isinstance(actions, gymnasium.spaces.Discrete):
            raise Misuse(f"its actions must be a `Discrete` space, not {actions}")
        if not observations.is_np_flattenable:
            raise Misuse(f"its observations must have a fixed size, which {observations} has not")
        limit = environment.spec and environment.spec.max_episode_steps or _USUAL_TIME_LIMIT
        self._width = gymnasium.spaces.flatdim(observations)
        self.sizes = self._width, int(actions.n), limit
        if self._try_out() != self._try_out():
            raise Misuse(
                "two episodes with one seed and the same actions differ; call "
                "`super().reset(seed=seed)`, and take all chance from `self.np_random`"
            )

    def begin(self, seed: int) -> tuple["Episode", NDArray[np.float32]]:
        environment = self._make()
        episode = Episode(environment, self._width)
        return episode, episode.flat(environment.reset(seed=seed)[0])

    def _make(self) -> gymnasium.Env[Any, Any]:
        found = self._found
        made = found() if callable(found) else copy.deepcopy(found)
        if not isinstance(made, gymnasium.Env):
            raise Misuse(f"it must be or return a `gymnasium.Env`, not {type(made).__name__}")
        return made

    def _try_out(self) -> list[object]:
        episode, first = self.begin(0)
        seen: list[object] = [first.tobytes()]
        for step in range(_CHECKED_STEPS):
            observation, reward, is_terminal, _, is_cut_off = episode.step(step % self.sizes[1])
            seen += [observation.tobytes(), reward]
            if is_terminal or is_cut_off:
                break
        return seen


class Episode:
    def __init__(self, environment: gymnasium.Env[Any, Any], width: int) -> None:
        self._environment = environment
        self._space = environment.observation_space
        self._first_action = int(getattr(environment.action_space, "start", 0))
        self._width = width
        weakref.finalize(self, environment.close)

    def step(self, action: int) -> Stepped:
        """The observation, the reward, and whether that was an end, a success and a cutting off."""
        stepped = self._environment.step(self._first_action + action)
        observation, earned, terminated, truncated, info = stepped
        reward = float(earned)
        if not math.isfinite(reward):
            raise Misuse(f"the environment gave a reward of {reward}, which is not finite")
        is_success = bool(info.get("is_success", reward > 0))
        return self.flat(observation), reward, bool(terminated), is_success, bool(truncated)

    def flat(self, observation: Any) -> NDArray[np.float32]:
        if not isinstance(self._space, gymnasium.spaces.Box):
            observation = gymnasium.spaces.flatten(self._space, observation)
        values = np.asarray(observation, dtype=np.float32).ravel()
        if len(values) != self._width:
            raise Misuse(
                f"an observation has {len(values)} values, but its space has {self._width}"
            )
        return values
