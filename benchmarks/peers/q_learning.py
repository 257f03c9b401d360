"""The fuzzy control paper's baseline: Q-learning with fixed steps and no exploration, pretrained on measurements."""

import itertools

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

LEARNING_RATE, DISCOUNT = 0.1, 0.9
STEP = 1 / 8
"""One step is this share of a parameter's range, on the fuzzy controller's logarithmic scale."""
_SWEEPS = 600


class QLearning:
    def __init__(self, spec, samples):
        """`samples` pairs values that were measured with the error that they gave."""
        self._spec = spec
        self._levels, start = [], []
        for _, _, each in spec.parameters:
            positions = np.clip(each.position(each.start) + STEP * np.arange(-8, 9), 0, 1)
            self._levels.append(sorted({each.value(position) for position in positions}))
            start.append(self._levels[-1].index(each.start))
        shape = tuple(map(len, self._levels))
        self._grid = np.array(list(itertools.product(*map(range, shape))))
        moves = np.vstack([np.zeros(len(shape), int), np.eye(len(shape), dtype=int), -np.eye(len(shape), dtype=int)])
        self._next = np.column_stack(
            [np.ravel_multi_index((self._grid + move).T, shape, mode="clip") for move in moves]
        )
        model = ExtraTreesRegressor(100, random_state=0)
        model.fit([spec.positions(values) for values, _ in samples], [1 - error for _, error in samples])
        rewards = model.predict([spec.positions(self._values(state)) for state in range(len(self._grid))])
        # A change needs a reload, so a small cost makes the agent stay put in a near tie.
        self._move_costs = 0.01 * (self._next != np.arange(len(self._grid))[:, None])
        self._q = np.zeros(self._next.shape)
        for _ in range(_SWEEPS):
            self._q += LEARNING_RATE * (
                (rewards + DISCOUNT * self._q.max(axis=1))[self._next] - self._move_costs - self._q
            )
        self._state, self._last = int(np.ravel_multi_index(start, shape)), None

    def step(self, error):
        if self._last:
            target = 1 - error - self._move_costs[self._last] + DISCOUNT * self._q[self._state].max()
            self._q[self._last] += LEARNING_RATE * (target - self._q[self._last])
        self._last = self._state, int(self._q[self._state].argmax())
        self._state = self._next[self._last]
        return self._values(self._state)

    def _values(self, state):
        return self._spec.values(levels[level] for levels, level in zip(self._levels, self._grid[state], strict=True))
