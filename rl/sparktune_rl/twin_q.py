"""The Twin-Q optimizer uses the critics to improve a poor action before a run is spent on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparktune_rl.replay import Vector


@dataclass(frozen=True)
class TwinQConfig:
    threshold: float = 0.3  # An action is accepted when both critics value it at least this highly.
    noise: float = 0.1  # The standard deviation of one step of a random walk.
    walks: int = 64
    max_steps: int = 32


def optimize(
    action: Vector, min_q: Callable[[Vector], Vector], rng: np.random.Generator, config: TwinQConfig
) -> Vector:
    """Adds Gaussian noise to `action` until the smaller of its two critic values reaches the threshold.

    The paper uses one random walk, which never ends if no action is good enough. This function runs a batch of walks
    for a limited number of steps, and returns the best action that it saw.
    """
    best, best_value = action, min_q(action[np.newaxis])[0]
    candidates = np.tile(action, (config.walks, 1))
    for _ in range(config.max_steps):
        if best_value >= config.threshold:
            break
        candidates = (candidates + rng.normal(0, config.noise, candidates.shape)).clip(0, 1)
        values = min_q(candidates)
        if values.max() > best_value:
            best, best_value = candidates[values.argmax()], values.max()
    return best
