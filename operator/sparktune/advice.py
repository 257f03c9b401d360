"""Turns a job's findings into the few changes that are safe and worth making, and predicts what they gain."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sparktune import safety
from sparktune.analysis.findings import files, idle, memory, sql, task_time, tasks
from sparktune.analysis.findings.base import Finding, Job
from sparktune.analysis.metrics import summarise
from sparktune.analysis.model.stage_model import Prediction, StageModel
from sparktune.spark.catalogue import CATALOGUE, Settings
from sparktune.spark.edits import with_settings
from sparktune.spark.prices import Prices

RULES = (*sql.RULES, *tasks.RULES, *task_time.RULES, *memory.RULES, *files.RULES, *idle.RULES)

_HAZARDS = ("tight-memory", "small-output-files")
"""These are reported whatever they gain, since their harm is a failure or falls on other jobs."""
_CUTS = ("oversized-memory", "idle-executors")
"""Only a run that has succeeded shows all that a job needs."""
_ROOT_CAUSES = ("tight-memory", "adaptive-execution-off", "missed-broadcast", "too-few-tasks")
"""These bring other faults with them, so their changes get the first chance to cure those too."""
_LEAST_GAIN, _LEAST_SECONDS = 0.05, 0.5
# A change to the code costs more than a change of settings, and must gain more.
_LEAST_GAIN_IN_CODE, _LEAST_SECONDS_IN_CODE = 0.15, 3
_NEARLY_AS_GOOD = 0.8

Check = Callable[[Settings], list[safety.Violation]]


@dataclass(frozen=True)
class Assessment:
    finding: Finding
    """Its change has passed the safety check."""
    time_gain: float
    cost_gain: float
    """Both are shares of a run, if this is the only thing that is mended."""
    covered: bool = False
    """The other changes leave nothing for this one to gain, so it is not among those advised."""

    @property
    def gain(self) -> float:
        """Time that is bought with more memory counts for less."""
        return max(self.cost_gain, self.time_gain + min(0, self.cost_gain))


@dataclass(frozen=True)
class Advice:
    findings: list[Assessment]
    """The one with most to gain comes first."""
    settings: Settings


class Advisor:
    def __init__(self, job: Job, model: StageModel, prices: Prices, check: Check | None = None) -> None:
        """By default a change need only be safe for the job, by what its own runs show."""
        self._job, self._model, self._prices = job, model, prices
        self._check = check or (lambda settings: safety.check(job.app, settings, self.evidence))
        self._predictions: dict[object, Prediction] = {}

    @cached_property
    def evidence(self) -> safety.Evidence:
        return safety.Evidence(memory=self._job.need, metrics=list(map(summarise, self._job.profiles)))

    def predict(self, settings: Settings, input_scale: float = 1) -> Prediction:
        if (key := (frozenset(settings.items()), input_scale)) not in self._predictions:
            self._predictions[key] = self._model.predict(with_settings(self._job.app, settings), input_scale)
        return self._predictions[key]

    def advise(self, for_time: bool = False) -> Advice:
        """With `for_time`, a cut of memory comes last, so that it cannot make a change that saves time unsafe."""
        found = self._worthwhile([finding for rule in RULES for finding in rule(self._job)], {})
        found.sort(
            key=lambda each: (
                each.finding.kind not in _ROOT_CAUSES,
                for_time and each.finding.kind in _CUTS,
                -each.gain,
            )
        )
        settings: Settings = {}
        assessed = []
        for each in found:
            helps = self._adds_to(settings, each.finding)
            assessed.append(replace(each, covered=bool(each.finding.change) and not helps))
            settings |= each.finding.change if helps else {}
        for each in self._worthwhile(list(idle.idle_executors(self._job, settings)), settings):
            assessed.append(each)
            settings |= each.finding.change
        assessed = [replace(each, covered=True) if self._is_cured(each, settings) else each for each in assessed]
        return Advice(
            sorted(assessed, key=lambda each: (each.covered, each.finding.kind != "tight-memory", -each.gain)), settings
        )

    def _adds_to(self, settings: Settings, finding: Finding) -> bool:
        if not finding.change or settings.keys() & finding.change.keys():
            return False
        if self._check(settings | finding.change):
            return False
        return finding.kind in _HAZARDS or self._is_worthwhile(self._assess(finding, settings))

    def _is_cured(self, assessed: Assessment, settings: Settings) -> bool:
        """Tells whether a fault that no setting of its own could mend goes away with these."""
        finding = assessed.finding
        if finding.change or finding.kind == "driver-time":
            return False
        app = with_settings(self._job.app, settings)
        if not (then := self._job.replay.stage_with(finding.stage, app)):
            return False
        work, time_left = then
        if finding.kind == "small-output-files":
            before = next(view.work for view in self._job.stages if view.stage.id == finding.stage)
            return work.tasks < before.tasks / 4
        return time_left < 0.5 or (finding.kind == "too-few-tasks" and work.tasks >= app.slots)

    def _worthwhile(self, findings: list[Finding], settings: Settings) -> list[Assessment]:
        """Returns the best remedy for each fault, on top of `settings`. Findings on one stage are alternatives."""
        faults = defaultdict(list)
        for number, finding in enumerate(findings):
            if finding.kind not in _CUTS or self._job.profile.run.ending == "Succeeded":
                faults[finding.kind, -1 - number if finding.stage is None else finding.stage].append(finding)
        return [best for remedies in faults.values() if (best := self._best(remedies, settings))]

    def _best(self, remedies: list[Finding], settings: Settings) -> Assessment | None:
        safe = [self._assess(finding, settings) for finding in self._made_safe(remedies, settings)]
        worthwhile = list(filter(self._is_worthwhile, safe))
        changes = [each for each in worthwhile if each.finding.change] or worthwhile
        best = max((each.gain for each in changes), default=0)
        return next((each for each in changes if each.gain >= min(best, _NEARLY_AS_GOOD * best)), None)

    def _made_safe(self, findings: list[Finding], settings: Settings) -> Iterator[Finding]:
        for finding in findings:
            change = nearest_safe(finding.change, lambda each: self._check(settings | each))
            change = {key: value for key, value in change.items() if not self._has(key, value)}
            if change or not finding.change or finding.kind in _HAZARDS:
                yield replace(finding, change=change)

    def _has(self, key: str, value: str) -> bool:
        try:
            return CATALOGUE[key].read(value) == CATALOGUE[key].read(self._job.app.value(key))
        except (KeyError, ValueError):
            return value == self._job.app.value(key)

    def _assess(self, finding: Finding, settings: Settings) -> Assessment:
        if not finding.change:
            share = min(1, finding.lost_seconds / self._job.replay.seconds)
            return Assessment(finding, share, share)
        before, after = self.predict(settings), self.predict(settings | finding.change)
        costs = [self._prices.of_hours(each.held) for each in (before, after)]
        return Assessment(finding, 1 - after.seconds / before.seconds, 1 - costs[1] / costs[0] if costs[0] else 0)

    def _is_worthwhile(self, assessed: Assessment) -> bool:
        in_code, seconds = not assessed.finding.change, assessed.gain * self._job.replay.seconds
        share, least = (_LEAST_GAIN_IN_CODE, _LEAST_SECONDS_IN_CODE) if in_code else (_LEAST_GAIN, _LEAST_SECONDS)
        return assessed.finding.kind in _HAZARDS or (assessed.gain >= share and seconds >= least)


def nearest_safe(change: Settings, check: Check) -> Settings:
    """Moves each unsafe value to the nearest that is allowed. If that does not make it safe, nothing is left."""
    for _ in range(3):
        if not (violations := check(change) if change else []):
            return change
        nearest = {each.key: each.nearest for each in violations if each.key in change}
        moved = {key: CATALOGUE[key].write(number) for key, number in nearest.items() if number is not None}
        change = {key: value for key, value in change.items() if key not in nearest} | moved
    return {}
