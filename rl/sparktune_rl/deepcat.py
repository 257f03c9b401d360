"""DeepCAT (Dou, Wang, Zhang and Chen, ICPP 2022) combines TD3, RDPER and the Twin-Q optimizer."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sparktune_rl.replay import RewardDrivenReplay, Transition, Vector
from sparktune_rl.td3 import TD3, TD3Config
from sparktune_rl.twin_q import TwinQConfig, optimize


def reward(time_ratio: float | None, expected_speedup: float = 1.2, failure_reward: float = -3.0) -> float:
    """Returns the paper's reward, (expected time - measured time) / expected time.

    `time_ratio` is the run's time over the baseline's, or None if it failed. A slow run never scores below a failure.
    """
    return failure_reward if time_ratio is None else max(failure_reward, 1 - time_ratio * expected_speedup)


@dataclass(frozen=True)
class DeepCATConfig:
    td3: TD3Config = field(default_factory=TD3Config)
    twin_q: TwinQConfig = field(default_factory=TwinQConfig)
    reward_threshold: float = 0.16  # A transition with at least this reward goes to the high-reward pool.
    high_share: float = 0.6  # That pool fills this share of each batch. The paper calls it beta.
    updates_per_step: int = 40  # The number of gradient updates after each online run.


class DeepCAT:
    def __init__(self, state_size: int, action_size: int, seed: int, config: DeepCATConfig | None = None) -> None:
        self.config = config or DeepCATConfig()
        self.td3 = TD3(state_size, action_size, seed, self.config.td3)
        self.forget()

    def forget(self) -> None:
        """Empties the replay buffer. The networks keep what they have learned."""
        self.replay = RewardDrivenReplay(self.config.reward_threshold, self.config.high_share)

    def train(self, transitions: Iterable[Transition], updates: int) -> None:
        """Trains offline, on runs that were already made."""
        for transition in transitions:
            self.replay.add(transition)
        for _ in range(updates if len(self.replay) else 0):
            self.td3.update(self.replay.sample(self.config.td3.batch_size, self.td3.rng))

    def fine_tune(self, transition: Transition) -> None:
        self.train([transition], self.config.updates_per_step)

    def recommend(self, state: Vector, rng: np.random.Generator) -> Vector:
        return optimize(self.td3.act(state), partial(self.td3.min_q, state), rng, self.config.twin_q)
