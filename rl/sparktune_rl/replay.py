"""Transitions, and reward-driven prioritised experience replay (RDPER)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]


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

    @classmethod
    def of(cls, transitions: list[Transition]) -> "Batch":
        return cls(*map(np.array, zip(*(vars(transition).values() for transition in transitions), strict=True)))

    def rows(self, rows: Rows) -> "Batch":
        return Batch(self.states[rows], self.actions[rows], self.rewards[rows], self.next_states[rows])


class Pools:
    """Rows in two pools, so that the rare good runs fill a set share of each batch."""

    def __init__(self, is_high: Mask, high_share: float) -> None:
        self._high, self._low, self._high_share = np.flatnonzero(is_high), np.flatnonzero(~is_high), high_share

    def draw(self, size: int, rng: np.random.Generator) -> Rows:
        """With replacement, so it works from the first run. An empty pool cedes its share."""
        high, low = self._high, self._low
        from_high = round(size * self._high_share) if len(high) and len(low) else size * bool(len(high))
        counts = ((high, from_high), (low, size - from_high))
        return np.concatenate([pool[rng.integers(len(pool), size=count)] for pool, count in counts if count])


class RewardDrivenReplay:
    """The paper's memory: its pools are split at a fixed reward."""

    def __init__(self, threshold: float = 0.16, high_share: float = 0.6) -> None:
        self._threshold, self._high_share = threshold, high_share
        self._transitions: list[Transition] = []
        self._packed: tuple[Batch, Pools] | None = None

    def __len__(self) -> int:
        return len(self._transitions)

    def add(self, transition: Transition) -> None:
        self._transitions.append(transition)
        self._packed = None

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        if not self._transitions:
            raise ValueError("cannot sample an empty replay memory")
        if self._packed is None:
            everything = Batch.of(self._transitions)
            self._packed = everything, Pools(everything.rewards >= self._threshold, self._high_share)
        everything, pools = self._packed
        return everything.rows(pools.draw(size, rng))
