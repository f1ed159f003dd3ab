"""Gymnasium environments for A3C and the robots."""

import itertools
from pathlib import Path

import gymnasium
import keyboard
import numpy as np
import pytest

import edgetwin

A3C = {"a3c": {"workers": 4, "steps": 3000, "evaluate_every": 1000, "episodes": 10}}


class Corridor(gymnasium.Env):
    """The actions are a step left and a step right, and only the right end pays."""

    observation_space = gymnasium.spaces.Discrete(6)
    action_space = gymnasium.spaces.Discrete(2, start=5)

    def __init__(self, length=5):
        self.length = length

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(self.length))
        self.steps = 0
        return self.place, {}

    def step(self, action):
        self.place = max(self.place + {5: -1, 6: 1}[action], 0)
        self.steps += 1
        has_arrived = self.place == self.length
        return self.place, float(has_arrived), has_arrived, self.steps == 10, {}


def test_a3c_learns_an_environment():
    assert edgetwin.run(A3C, environment=Corridor).metrics["a3c.score"] == 1


def test_threads_and_a_resume_change_no_byte(command):
    class Pressed(gymnasium.Wrapper):
        def reset(self, seed=None, options=None):
            if seed % 16 == 1:
                keyboard.press_if_armed()
            return super().reset(seed=seed)

    def make():
        return Pressed(gymnasium.make("CartPole-v1"))

    long = {"a3c.steps": 10_000}
    whole = edgetwin.run(A3C, long, environment=make, threads=1)
    keyboard.arm()
    with pytest.raises(KeyboardInterrupt):
        edgetwin.run(A3C, long, environment=make, out="cut", threads=2)
    assert "going on from" in command("resume", "cut", "--threads=8").stderr
    assert edgetwin.load("cut").digest == whole.digest
    model = "model.safetensors"
    assert Path("cut", model).read_bytes() == (whole.folder / model).read_bytes()


@pytest.mark.parametrize("learner", ["dqn", "a3c"])
def test_robots_share_what_they_learn_in_environments(learner):
    robots = {
        "environments": [Corridor(3), Corridor(4), Corridor(5)],
        "learner": learner,
        "steps": 2000,
        "episodes": 10,
        "fusion": {"observations": 500},
    }
    result = edgetwin.run({"robots": robots})
    assert result.metrics["robots.fused_success_rate"] == 1
    assert result.metrics["robots.steps_to_target"] == 0


def test_an_environment_that_cannot_be_used_is_refused():
    counter = itertools.count()

    def unrepeatable():
        return gymnasium.wrappers.TransformReward(Corridor(), lambda _: next(counter))

    for environment, says in [
        (lambda: gymnasium.make("Pendulum-v1"), "must be a `Discrete` space"),
        (lambda: "CartPole-v1", "must be or return a `gymnasium.Env`"),
        (unrepeatable, "one seed and the same actions differ"),
    ]:
        with pytest.raises(edgetwin.ScenarioError, match=says):
            edgetwin.run(A3C, environment=environment)
    with pytest.raises(edgetwin.ScenarioError, match="4 observed values .* the first has 6"):
        edgetwin.run({"robots.environments": [Corridor, lambda: gymnasium.make("CartPole-v1")]})


@pytest.mark.parametrize("reward", [lambda: 1 / 0, lambda: np.nan])
def test_an_exception_in_an_episode_fails_the_run(reward):
    class Broken(Corridor):
        def step(self, action):
            place, *rest = super().step(action)
            return (place, *rest) if self.np_random_seed == 0 else (place, reward(), *rest[1:])

    with pytest.raises(edgetwin.RunError, match="ZeroDivisionError|not finite"):
        edgetwin.run(A3C, environment=Broken)
