"""sparktune's strategies, for a harness that replays measured runs.

Each NAME(history, seed) gives an object with tell(run) and pick(candidates). A run has `task`, `settings`,
`seconds` and `failed`. The first run told is the job's current settings.
"""

import sys
from pathlib import Path

import numpy as np

from sparktune.search.deepcat import offline_updates
from sparktune.search.samples import sample_of, task_of
from sparktune.search.surrogate import Surrogate
from sparktune.search.transfer import fit_transfer_model
from sparktune.spark.effects import features
from sparktune_rl.deepcat import DeepCAT

# The harness runs this file by its path.
sys.path.insert(0, str(Path(__file__).parent))
from replayed_deepcat import Cube, experience, screened, transitions_of


class Auto:
    """The operator makes its own candidates and has Spark's metrics. Here it has neither, and chooses as ever."""

    def __init__(self, history, seed):
        self._sources = fit_transfer_model(experience(history), seed)
        self._told = []

    def tell(self, run):
        self._told.append(run)

    def pick(self, candidates):
        surrogate = Surrogate(task_of(experience(self._told[:1])[0]), self._sources)
        prediction = surrogate.prediction(list(map(sample_of, experience(self._told))), list(map(features, candidates)))
        return int(np.argmax(prediction.acquisition()))


class DeepCat:
    def __init__(self, history, seed):
        self._history, self._seed, self._told = experience(history), seed, []
        self._agent = self._cube = None

    def tell(self, run):
        self._told.append(run)
        if self._agent:
            self._agent.fine_tune(transitions_of(self._own()[-1:], self._cube)[0])

    def pick(self, candidates):
        if not self._agent:
            runs = self._history + self._own()
            self._cube = Cube([run.settings for run in runs] + candidates)
            offline = transitions_of(runs, self._cube)
            self._state = offline[-1].state
            self._agent = DeepCAT(len(self._state), len(self._cube), self._seed)
            self._agent.train(offline, offline_updates(len(runs)))
        return screened(
            self._agent.td3, self._state, self._cube.encode(candidates), self._agent.config.twin_q.threshold
        )

    def _own(self):
        """Rewards are against the current settings, which were told first."""
        baseline = {"baseline_seconds": self._told[0].seconds}
        return [run.model_copy(update=baseline) for run in experience(self._told)]


auto = Auto
deepcat = DeepCat


def auto_without_critics(_history, seed):
    return Auto([], seed)
