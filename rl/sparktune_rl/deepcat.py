"""DeepCAT (Dou, Wang, Zhang and Chen, ICPP 2022): TD3, RDPER and the Twin-Q optimizer together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sparktune_rl import twin_q
from sparktune_rl.replay import RewardDrivenReplay, Transition, Vector
from sparktune_rl.td3 import TD3, TD3Config

HOPED_FOR_GAIN = 1.2
FAILURE_REWARD = -3.0


def reward(measured_over_baseline: float | None) -> float:
    """(expected - measured) / expected. None is a failed run, and no slow run scores below one."""
    if measured_over_baseline is None:
        return FAILURE_REWARD
    return max(FAILURE_REWARD, 1 - measured_over_baseline * HOPED_FOR_GAIN)


@dataclass(frozen=True)
class DeepCATConfig:
    td3: TD3Config = field(default_factory=TD3Config)
    screen: twin_q.TwinQConfig = field(default_factory=twin_q.TwinQConfig)
    reward_threshold: float = 0.16
    high_share: float = 0.6
    updates_a_step: int = 40


class DeepCAT:
    def __init__(self, state_size: int, action_size: int, seed: int, config: DeepCATConfig | None = None) -> None:
        self.config = config or DeepCATConfig()
        self.td3 = TD3(state_size, action_size, seed, self.config.td3)
        self.replay = RewardDrivenReplay(self.config.reward_threshold, self.config.high_share)

    def train(self, transitions: Iterable[Transition], updates: int) -> None:
        """The offline stage: learns from runs that were already made."""
        for transition in transitions:
            self.replay.add(transition)
        for _ in range(updates if len(self.replay) else 0):
            self.td3.update(self.replay.sample(self.config.td3.batch_size, self.td3.rng))

    def fine_tune(self, transition: Transition) -> None:
        self.train([transition], self.config.updates_a_step)

    def recommend(self, state: Vector, rng: np.random.Generator) -> Vector:
        smaller_q = partial(self.td3.smaller_q, state)
        return twin_q.optimize(self.td3.act(state), smaller_q, rng, self.config.screen)
