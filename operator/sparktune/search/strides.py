"""Chooses a policy's step from the stage model. Because the model vouches for it, it may be long and change much."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from sparktune.analysis.findings.base import Finding
from sparktune.analysis.model.stage_model import INTERVAL_ERRORS, Prediction, StageModel
from sparktune.api.history import Evaluation, PriceCut
from sparktune.search.config import RANKING
from sparktune.search.proposals import Proposals
from sparktune.search.strategy import Origin, Suggestion, SuggestionRequest
from sparktune.spark import catalogue as keys
from sparktune.spark.application import Application
from sparktune.spark.catalogue import CATALOGUE, Settings
from sparktune.spark.profile import RunProfile
from sparktune.spark.units import count_text, duration_text

_FARTHEST = 5
"""The model's intervals have been checked up to this factor of executors."""
_SIZES = 64
_SLOWDOWN, _SLOWDOWN_AT_WORST = 1.07, RANKING.regression
_LEAST_ERROR, _LEAST_GAIN, _NEARLY_BEST = 0.025, 0.03, 0.005


@dataclass(frozen=True)
class PolicyRequest(SuggestionRequest):
    """Its trials are estimates over many runs and have no profiles, so the runs that have one are given apart."""

    runs: list[tuple[Settings, RunProfile]] = field(default_factory=list)
    """The heaviest recent run comes last."""
    tried: list[Evaluation] = field(default_factory=list)

    @cached_property
    def profiles(self) -> list[tuple[Settings, RunProfile]]:
        return self.runs


@dataclass(frozen=True)
class Stride(Suggestion):
    price_cut: PriceCut | None = None


def could_fail(app: Application, change: Settings) -> bool:
    """Tells whether the change could make a run of `app` fail, in a way that no earlier run would show."""
    if keys.BROADCAST_THRESHOLD in change:
        threshold = CATALOGUE[keys.BROADCAST_THRESHOLD]
        own, new = threshold.read(app.value(threshold.key)), threshold.read(change[threshold.key])
        if new > own and (own <= 0 or new > threshold.read(threshold.default)):
            return True
    return keys.SERIALIZER in change


def stays_advice(app: Application, finding: Finding) -> bool:
    """An optimisation is usually switched off to avoid an error."""
    return not finding.change or finding.kind == "optimisation-off" or could_fail(app, finding.change)


class Strides:
    def __init__(self, request: PolicyRequest) -> None:
        self._request = replace(request, evidence=replace(request.evidence, step_from=None))
        self._plan, self._now = request.plan, request.in_force
        runs = [(run, self._plan.application(settings)) for settings, run in request.profiles]
        # All runs say how the job scales. Predictions come from one, so that the luck of a day cancels in their ratio.
        self._model = StageModel(runs[-1:], StageModel(runs).evidence())
        self._predictions: dict[frozenset[tuple[str, str]], Prediction] = {}
        self._lost = [each.settings for each in request.tried if not each.held]

    def next(self) -> Stride | None:
        """A mend goes alone, since only its own runs can show its gain. Cuts of the price go together."""
        settings, reasons = self._now, dict[str, str]()
        for kind, change, why in self._mends():
            if kind == "oversized-memory":
                settings, reasons = settings | change, reasons | dict.fromkeys(change, why)
            elif self._is_worth_a_run(self._now | change):
                return self._stride(self._now | change, dict.fromkeys(change, why))
        # If both together went badly, memory is left alone: too little of it fails a run.
        for start, why_start in ((settings, reasons), (self._now, {})):
            if any(start != self._now and start.items() <= lost.items() for lost in self._lost):
                continue
            change, why = self._size(start)
            if self._is_worth_a_run(start | change):
                return self._stride(start | change, why_start | dict.fromkeys(change, why))
        return None

    def allows(self, settings: Settings) -> bool:
        """Tells whether the search may try a step of its own. The number of executors is the model's to choose."""
        change = {key: value for key, value in settings.items() if self._now.get(key) != value}
        before, after = (self._plan.application(each) for each in (self._now, settings))
        if before.executors != after.executors or could_fail(before, change):
            return False
        return after.slots >= before.slots or self._holds_time(settings)

    def _mends(self) -> list[tuple[str, Settings, str]]:
        profile = next((run for settings, run in reversed(self._request.profiles) if settings == self._now), None)
        if not profile:
            return []
        # The heaviest run may be longer than a usual one is allowed to be, so `_holds_time` limits ratios instead.
        proposals = Proposals(self._request, self._now, profile, self._plan.deadline_seconds or math.inf)
        app = self._plan.application(self._now)
        advice = [each.finding.message for each in proposals.findings if stays_advice(app, each.finding)]
        mends = [each for each in proposals.mends() if each.reason not in advice]
        return [
            (each.kind, each.change, each.reason)
            for each in mends
            if self._plan.minimizes_cost or each.kind != "oversized-memory"
        ]

    def _size(self, start: Settings) -> tuple[Settings, str]:
        """Of the counts that are nearly as good as the best, it takes the one that is nearest to the present."""
        app = self._plan.application(start)
        key, now = app.executors_key, app.executors
        if key not in self._plan.space:
            return {}, ""
        # After a count has lost, the next goes at most half of the way to it.
        lost = [self._plan.size(each).executors for each in self._lost]
        least = max([now / _FARTHEST, *(math.sqrt(now * count) for count in lost if count < now)])
        most = min([now * _FARTHEST, *(math.sqrt(now * count) for count in lost if count > now)])
        counts = {round(now * _FARTHEST ** (step / _SIZES)) for step in range(-_SIZES, _SIZES + 1)}
        sizes = {count: start | {key: str(count)} for count in counts if max(1, least) <= count <= most}
        scores = {count: self._objective(each) for count, each in sizes.items() if self._is_safe(each)}
        enough = (1 + _NEARLY_BEST) * min(scores.values(), default=0)
        good = [count for count, score in scores.items() if score <= enough]
        if (count := min(good, key=lambda each: abs(math.log(each / now)), default=now)) == now:
            return {}, ""
        then, before = self._predict(sizes[count]), duration_text(self._predict(self._now).seconds)
        return {key: str(count)}, (
            f"With {count_text(count, 'executor')}, the heaviest recent run should take {duration_text(then.seconds)} "
            f"(80% interval {duration_text(then.low)} to {duration_text(then.high)}), against {before} with {now}."
        )

    def _is_worth_a_run(self, settings: Settings) -> bool:
        new = settings not in self._lost
        gain = math.log(self._objective(self._now) / self._objective(settings))
        return new and gain >= _LEAST_GAIN and self._is_safe(settings)

    def _is_safe(self, settings: Settings) -> bool:
        return not self._plan.violations(settings, self._request.evidence) and self._holds_time(settings)

    def _holds_time(self, settings: Settings) -> bool:
        """Slowdowns count from the user's own settings, so that strides do not add up to a large one."""
        ratio, error = self._slowdown(settings)
        return ratio <= _SLOWDOWN and ratio * math.exp(INTERVAL_ERRORS * error) <= _SLOWDOWN_AT_WORST

    def _slowdown(self, settings: Settings) -> tuple[float, float]:
        """Returns the ratio to the time of the user's own settings, and the standard deviation of its logarithm."""
        # The runs of the nearest settings that have held count for more than what the model says of them.
        executors, held = self._plan.size(settings).executors, [each for each in self._request.tried if each.held]
        start = min([*held, Evaluation()], key=lambda each: abs(self._plan.size(each.settings).executors - executors))
        then, before = self._predict(settings), self._predict(start.settings)
        # Runs vary with any settings. Only the rest of the interval is the risk of these.
        error = math.sqrt(_LEAST_ERROR**2 * (2 if start.settings else 1) + abs(then.error**2 - before.error**2))
        return start.time_ratio * then.seconds / before.seconds, error

    def _stride(self, settings: Settings, reasons: dict[str, str]) -> Stride:
        plan, (ratio, error) = self._plan, self._slowdown(settings)
        # Under dynamic allocation, a lower bound on the executors need not lower what is paid.
        cheaper = not plan.baseline.dynamic and plan.price_ratio(settings) < plan.price_ratio(self._now)
        cut = PriceCut(time_ratio=round(ratio, 4), error=round(error, 4)) if cheaper and plan.minimizes_cost else None
        return Stride(settings, Origin.DIAGNOSIS, reasons, price_cut=cut)

    def _objective(self, settings: Settings) -> float:
        predicted = self._predict(settings)
        return self._plan.prices.of_hours(predicted.held) if self._plan.minimizes_cost else predicted.seconds

    def _predict(self, settings: Settings) -> Prediction:
        if (key := frozenset(settings.items())) not in self._predictions:
            self._predictions[key] = self._model.predict(self._plan.application(settings))
        return self._predictions[key]
