"""Transitions, and reward-driven prioritised experience replay (RDPER)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Transition:
    state: Vector
    action: Vector
    reward: float
    next_state: Vector


@dataclass(frozen=True)
class Batch:
    states: Vector
    actions: Vector
    rewards: Vector
    next_states: Vector


class RewardDrivenReplay:
    """Two pools split at a reward threshold, so that rare good runs fill a set share of each batch."""

    def __init__(self, threshold: float = 0.16, high_share: float = 0.6) -> None:
        self.threshold = threshold
        self.high_share = high_share
        self.high: list[Transition] = []
        self.low: list[Transition] = []

    def __len__(self) -> int:
        return len(self.high) + len(self.low)

    def add(self, transition: Transition) -> None:
        (self.high if transition.reward >= self.threshold else self.low).append(transition)

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """Draws with replacement, so it works from the first run. An empty pool cedes its share."""
        if not len(self):
            raise ValueError("cannot sample an empty replay memory")
        from_high = round(size * self.high_share) if self.high and self.low else size * bool(self.high)
        drawn = [
            pool[index]
            for pool, count in ((self.high, from_high), (self.low, size - from_high))
            if count
            for index in rng.integers(len(pool), size=count)
        ]
        return Batch(
            np.array([t.state for t in drawn]),
            np.array([t.action for t in drawn]),
            np.array([t.reward for t in drawn]),
            np.array([t.next_state for t in drawn]),
        )
