"""Transitions, and reward-driven prioritised experience replay (RDPER)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Transition(NamedTuple):
    state: Vector
    action: Vector
    reward: float
    next_state: Vector


class Batch(NamedTuple):
    states: Vector
    actions: Vector
    rewards: Vector
    next_states: Vector

    @classmethod
    def of(cls, transitions: list[Transition]) -> "Batch":
        return cls(*map(np.array, zip(*transitions, strict=True)))


class StratifiedSampler:
    """Splits rows into a high-reward and a low-reward pool, so that rare good runs fill a fixed share of each batch."""

    def __init__(self, is_high: Mask, high_share: float) -> None:
        self._high, self._low, self._high_share = np.flatnonzero(is_high), np.flatnonzero(~is_high), high_share

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        """Samples with replacement, so one run is enough. If one pool is empty, the other fills the batch."""
        high, low = self._high, self._low
        from_high = round(size * self._high_share) if len(high) and len(low) else size * bool(len(high))
        counts = ((high, from_high), (low, size - from_high))
        return np.concatenate([pool[rng.integers(len(pool), size=count)] for pool, count in counts if count])


class RewardDrivenReplay:
    """DeepCAT's replay buffer. A transition goes to the high-reward pool if its reward reaches `threshold`."""

    def __init__(self, threshold: float, high_share: float) -> None:
        self._threshold, self._high_share = threshold, high_share
        self._transitions: list[Transition] = []
        self._stacked: tuple[Batch, StratifiedSampler] | None = None

    def __len__(self) -> int:
        return len(self._transitions)

    def add(self, transition: Transition) -> None:
        self._transitions.append(transition)
        self._stacked = None

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        if not self._transitions:
            raise ValueError("cannot sample an empty replay buffer")
        if self._stacked is None:
            columns = Batch.of(self._transitions)
            self._stacked = columns, StratifiedSampler(columns.rewards >= self._threshold, self._high_share)
        columns, sampler = self._stacked
        rows = sampler.sample(size, rng)
        return Batch(*(column[rows] for column in columns))
