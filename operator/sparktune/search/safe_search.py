"""`auto`'s search, held to steps that a production run can bear."""

import math

import numpy as np

from sparktune.analysis.relevance import working_share
from sparktune.api.trial import Trial
from sparktune.policy.guardrails import REGRESSION, Brief
from sparktune.search import candidates
from sparktune.search.auto import SEARCH, Search
from sparktune.search.experience import ExperienceStore
from sparktune.search.expert import advice, expert_step
from sparktune.search.observations import softened
from sparktune.search.sampling import Suggestion
from sparktune.spark.catalogue import Settings
from sparktune.spark.edits import with_settings
from sparktune.tuning.study import NOISE, Study, measured

_STRIDE = candidates.Stride((0.5, 1.5), (0.5, 0.6, 0.75, 0.87, 1.25, 1.5), (0.25, 0.75))
_LEAST_SAFETY = 0.8
_MOST_RISK = 0.1
_LEAST_WORTH = 0.002
_BLIND_CUT = 0.75
"""The share of its slots that a job keeps when nothing tells how busy they are."""


def propose(brief: Brief, prior: ExperienceStore) -> Suggestion | None:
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
    prediction = search.prediction(tried)
    in_time = prediction.posterior.probability_below(float(softened(np.array(math.log(REGRESSION)))))[prediction.runs :]
    safe = (in_time >= _LEAST_SAFETY) & (prediction.risks[prediction.runs :] <= _MOST_RISK)
    acquisition = np.where(safe, search.acquisition(tried, len(advised)), -math.inf)
    if acquisition.max() < _LEAST_WORTH:
        return None
    if (place := int(acquisition.argmax())) < len(advised):
        return advised[place]
    changed = [key for key, value in tried[place].items() if start.get(key) != value]
    why = "Of the safe changes, this one is expected to gain most."
    return Suggestion(tried[place], SEARCH, dict.fromkeys(changed, why))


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
    if metrics := base.status.complete_metrics:
        return working_share(metrics, base.status.run_seconds)
    own = study.plan.baseline
    slots = {trial.uid: with_settings(own, trial.spec.settings).slots for trial in study.trials}
    larger = [trial for trial in study.trials if measured(trial) and slots[trial.uid] > slots[base.uid]]
    if not larger:
        return None
    nearest = min(larger, key=lambda trial: slots[trial.uid])
    slowdown = (base.status.seconds or 1) / (nearest.status.seconds or 1) - 1
    return min(1, (max(0, slowdown) + 2 * NOISE) / (slots[nearest.uid] / slots[base.uid] - 1))
