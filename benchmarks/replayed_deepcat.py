"""Adapts the operator's DeepCAT agent to choose among measured runs."""

import numpy as np

from sparktune.search import transitions
from sparktune.search.measured import Measured, experience_of
from sparktune.search.samples import table
from sparktune.spark.effects import features, key_of
from sparktune_rl import deepcat
from sparktune_rl.replay import Transition


def experience(runs):
    return experience_of(Measured(run.task, run.settings, run.seconds, run.failed) for run in runs)


class Cube:
    """Encodes settings as the paper's actions, by scaling each to [0, 1]. Numbers use a logarithmic scale."""

    def __init__(self, settings):
        points, keys = list(map(features, settings)), {key for each in settings for key in each}
        self._names = sorted({name for point in points for name in point if key_of(name) in keys})
        values = table(points, self._names)
        self._low = np.nanmin(values, axis=0)
        self._span = np.maximum(np.nanmax(values, axis=0) - self._low, 1e-9)

    def __len__(self):
        return len(self._names)

    def encode(self, settings):
        return np.nan_to_num((table(list(map(features, settings)), self._names) - self._low) / self._span, nan=0.5)


def transitions_of(runs, cube):
    """Measured runs do not record the cluster's load, so the state leaves it out."""
    actions = cube.encode([run.settings for run in runs])
    return [
        Transition(state := transitions.state(None, run), action, reward(run), state)
        for run, action in zip(runs, actions, strict=True)
    ]


def reward(run):
    return deepcat.reward(None if run.failed else run.seconds / run.baseline_seconds)


def screened(td3, state, actions, threshold):
    """Twin-Q for measured actions. It picks the nearest to the actor's that reaches the threshold, or else the best."""
    nearest_first = np.linalg.norm(actions - td3.act(state), axis=1).argsort()
    values = td3.min_q(state, actions[nearest_first])
    return int(nearest_first[np.argmax(values >= min(threshold, values.max()))])
