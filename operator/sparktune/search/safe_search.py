"""A policy's strategy: the stage model's strides, then the search of `auto` in steps that production can bear."""

import numpy as np

from sparktune.analysis.relevance import working_share
from sparktune.analysis.scaling import seconds_at
from sparktune.search import candidates
from sparktune.search.auto import Search
from sparktune.search.config import RANKING, SAFE_SEARCH
from sparktune.search.expert import advice, expert_step
from sparktune.search.samples import softened
from sparktune.search.strategy import Observation, Origin, Strategy, Suggestion, SuggestionRequest
from sparktune.search.strides import PolicyRequest, Strides
from sparktune.spark.catalogue import Settings

_STEP_SIZES = candidates.StepSizes((0.5, 1.5), (0.5, 0.6, 0.75, 0.87, 1.25, 1.5), (0.25, 0.75))


class SafeSearch(Strategy):
    def suggest(self, request: SuggestionRequest) -> Suggestion | None:
        # Each step is from the settings in force, so that steps which were never proven do not add up to a leap.
        base = next(trial for trial in request.trials if trial.settings == request.in_force)
        # Advice is for a person to weigh, so it may change several things at once.
        if request.evidence.step_from is None and (opening := expert_step(request, base)):
            return opening
        strides = Strides(request) if isinstance(request, PolicyRequest) and request.profiles else None
        if strides and (stride := strides.next()):
            return stride

        def bearable(settings: Settings) -> bool:
            return _stays_in_time(request, base, settings) and (not strides or strides.allows(settings))

        search = Search(request, self.experience, base)
        advised = [each for each in advice(request, base) if bearable(each.settings)]
        near = candidates.single_changes(request, base.settings, search.relevance, _STEP_SIZES)
        tried = [each.settings for each in advised] + list(filter(bearable, near))
        if not tried:
            return None
        prediction = search.prediction(tried)
        in_time = prediction.posterior.probability_below(float(softened(np.log(RANKING.regression))))
        safe = (in_time >= SAFE_SEARCH.min_safe_probability) & (prediction.risks <= SAFE_SEARCH.max_failure_probability)
        acquisition = np.where(safe[prediction.runs :], search.acquisition(tried, len(advised)), -np.inf)
        if acquisition.max() < SAFE_SEARCH.min_acquisition:
            return None
        if (place := int(acquisition.argmax())) < len(advised):
            return advised[place]
        changed = [key for key, value in tried[place].items() if base.settings.get(key) != value]
        why = "Of the safe changes, this one is expected to gain most."
        return Suggestion(tried[place], Origin.GAUSSIAN_PROCESS, dict.fromkeys(changed, why))


def _stays_in_time(request: SuggestionRequest, base: Observation, settings: Settings) -> bool:
    """Work that fills the slots stretches with fewer, whatever other jobs have taught the models."""
    share = request.plan.application(settings).slots / request.plan.application(base.settings).slots
    if share >= 1:
        return True
    if (working := _working_share(request, base)) is None:
        return share >= SAFE_SEARCH.unmeasured_slot_share
    allowed = RANKING.regression * (request.trials[0].status.seconds or 0)
    return seconds_at(base.status.seconds or 0, share, working) <= allowed


def _working_share(request: SuggestionRequest, base: Observation) -> float | None:
    """It comes from the run's metrics, or else from what the last cut of slots cost."""
    if metrics := base.status.complete_metrics:
        return working_share(metrics, base.status.run_seconds)
    slots = {trial.uid: request.plan.application(trial.settings).slots for trial in request.trials}
    larger = [trial for trial in request.trials if trial.status.measured and slots[trial.uid] > slots[base.uid]]
    if not larger:
        return None
    nearest = min(larger, key=lambda trial: slots[trial.uid])
    slowdown = (base.status.seconds or 1) / (nearest.status.seconds or 1) - 1
    return min(1, (max(0, slowdown) + 2 * RANKING.noise) / (slots[nearest.uid] / slots[base.uid] - 1))
