"""`auto`'s search, held to steps that a production run can bear."""

import math

import numpy as np

from sparktune.api.trial import Trial
from sparktune.learning import candidates
from sparktune.learning.auto import SEARCH, Search
from sparktune.learning.experience import Memory
from sparktune.learning.observations import softened
from sparktune.recurring.care import REGRESSION, Brief
from sparktune.spark.catalogue import Settings
from sparktune.spark.edits import with_settings
from sparktune.study.advice import advice, expert_step
from sparktune.study.exploration import Proposal
from sparktune.study.history import NOISE, Study, measured
from sparktune.study.relevance import working_share

_STRIDE = candidates.Stride((0.5, 1.5), (0.5, 0.6, 0.75, 0.87, 1.25, 1.5), (0.25, 0.75))
_LEAST_SAFETY = 0.8
_MOST_RISK = 0.1
_LEAST_WORTH = 0.002
_BLIND_CUT = 0.75
"""The share of its slots that a job keeps when nothing tells how busy they are."""


def propose(brief: Brief, prior: Memory) -> Proposal | None:
    """None when no safe step is worth a run."""
    study = brief.study
    # Each step is from the settings in force, so that steps which were never proven do not add up to a leap.
    start, base = brief.good, next(trial for trial in study.trials if trial.spec.settings == brief.good)
    if brief.bold and (opening := expert_step(study, base)):
        return opening
    search = Search(study, prior, base)
    advised = [each for each in advice(study, base) if _bearable(brief, base, each.settings)]
    near = candidates.single_changes(study, start, search.relevance, _STRIDE)
    tried = [each.settings for each in advised] + [each for each in near if _bearable(brief, base, each)]
    if not tried:
        return None
    outlook = search.outlook(tried)
    in_time = outlook.belief.chance_below(float(softened(np.array(math.log(REGRESSION)))))[outlook.runs :]
    safe = (in_time >= _LEAST_SAFETY) & (outlook.risks[outlook.runs :] <= _MOST_RISK)
    worth = np.where(safe, search.worth(tried, len(advised)), -math.inf)
    if worth.max() < _LEAST_WORTH:
        return None
    if (place := int(worth.argmax())) < len(advised):
        return advised[place]
    changed = [key for key, value in tried[place].items() if start.get(key) != value]
    why = "Of the safe changes, this one is expected to gain most."
    return Proposal(tried[place], SEARCH, dict.fromkeys(changed, why))


def _bearable(brief: Brief, base: Trial, settings: Settings) -> bool:
    """Whether the run is expected to stay in time with the slots that it is left."""
    study, start = brief.study, base.spec.settings
    own = study.plan.baseline
    share = with_settings(own, settings).slots / with_settings(own, start).slots
    if share >= 1:
        return True
    if (working := _working_share(study, base)) is None:
        return share >= _BLIND_CUT
    # Work that fills the slots stretches with fewer, whatever other jobs have taught the models.
    seconds = (base.status.seconds or 0) * (1 - working + working / share)
    return seconds <= REGRESSION * (study.trials[0].status.seconds or 0)


def _working_share(study: Study, base: Trial) -> float | None:
    """From the run's metrics, or else from what the last cut of slots cost."""
    if metrics := base.status.telling_metrics:
        return working_share(metrics, base.status.run_seconds)
    own = study.plan.baseline
    slots = {trial.uid: with_settings(own, trial.spec.settings).slots for trial in study.trials}
    larger = [trial for trial in study.trials if measured(trial) and slots[trial.uid] > slots[base.uid]]
    if not larger:
        return None
    nearest = min(larger, key=lambda trial: slots[trial.uid])
    slowdown = (base.status.seconds or 1) / (nearest.status.seconds or 1) - 1
    return min(1, (max(0, slowdown) + 2 * NOISE) / (slots[nearest.uid] / slots[base.uid] - 1))
