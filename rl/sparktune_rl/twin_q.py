"""The Twin-Q optimizer: use the critics to mend a poor action before a run is paid for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparktune_rl.replay import Vector


@dataclass(frozen=True)
class TwinQConfig:
    threshold: float = 0.3
    noise: float = 0.1
    walkers: int = 64
    rounds: int = 32


def optimize(
    action: Vector, smaller_q: Callable[[Vector], Vector], rng: np.random.Generator, config: TwinQConfig
) -> Vector:
    """Adds Gaussian noise to `action` until its smaller critic value reaches the threshold.

    The paper's single walk never ends if nothing passes. Here a batch of walks runs for a bounded
    number of rounds, and the best action seen is the fallback.
    """
    best, best_value = action, smaller_q(action[np.newaxis])[0]
    walkers = np.tile(action, (config.walkers, 1))
    for _ in range(config.rounds):
        if best_value >= config.threshold:
            break
        walkers = (walkers + rng.normal(0, config.noise, walkers.shape)).clip(0, 1)
        values = smaller_q(walkers)
        if values.max() > best_value:
            best, best_value = walkers[values.argmax()], values.max()
    return best
