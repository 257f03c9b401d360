"""Lists the changes that a run's profile calls for, with what the stage model expects of each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

from sparktune import safety
from sparktune.advice import Advisor, Assessment, nearest_safe
from sparktune.analysis.findings.base import Job
from sparktune.analysis.memory import heap_key, task_role
from sparktune.analysis.model.effects import MODELLED
from sparktune.analysis.model.stage_model import Prediction, Run, StageModel
from sparktune.analysis.observed import seconds_of
from sparktune.safety.dependencies import PROTECTIONS
from sparktune.search.config import DIAGNOSIS
from sparktune.search.strategy import SuggestionRequest
from sparktune.spark import catalogue as keys
from sparktune.spark.application import Application
from sparktune.spark.catalogue import CATALOGUE, Settings
from sparktune.spark.profile import RunProfile
from sparktune.spark.units import count_text, duration_text

_NORMAL = NormalDist()
_SIZES = [2 ** (step / 4) for step in range(-24, 13)]


@dataclass(frozen=True)
class Proposal:
    kind: str
    change: Settings
    reason: str
    gain: float
    """This is the expected fall in the log of the objective."""
    error: float
    """This is the standard deviation of that gain."""

    @property
    def expected_improvement(self) -> float:
        """A change that loses is not kept, so the less sure the model is, the more a run is worth."""
        z = self.gain / self.error
        return self.gain * _NORMAL.cdf(z) + self.error * _NORMAL.pdf(z)

    @property
    def is_clear(self) -> bool:
        return self.gain >= max(DIAGNOSIS.least_gain, self.error)


class Proposals:
    """Everything here is relative to one run, which had the settings `base`."""

    def __init__(
        self, request: SuggestionRequest, base: Settings, profile: RunProfile, allowed_seconds: float | None = None
    ) -> None:
        self._request, self._plan, self._base = request, request.plan, base
        self._allowed_seconds = allowed_seconds or request.allowed_seconds
        self._app = app = self._plan.application(base)
        runs: list[Run] = [(each, self._plan.application(settings)) for settings, each in request.profiles]
        # The other runs say how the job scales and how noisy it is. Only this one says what its stages are now.
        cluster = StageModel(runs[-DIAGNOSIS.most_runs :] or [(profile, app)]).evidence()
        alike = [each for settings, each in request.profiles if settings == base] or [profile]
        self.model = StageModel([(profile, app)], cluster)
        self._job = Job(app, profile, alike, request.evidence.memory, cluster)
        self._advisor = Advisor(self._job, self.model, self._plan.prices, self._violations)

    @cached_property
    def findings(self) -> list[Assessment]:
        return self._advisor.advise(for_time=not self._plan.minimizes_cost).findings

    def mends(self) -> list[Proposal]:
        """The number of executors is left to `sizes`, which knows the objective."""
        found = (each.finding for each in self.findings if not each.covered and each.finding.kind != "idle-executors")
        proposals = (self.weigh(each.kind, each.change, each.message, {}) for each in found)
        return list(filter(None, proposals))

    def sizes(self, planned: Settings) -> Iterator[Proposal]:
        """Yields the best number of slots once the `planned` changes are made, and other sizes that may pay."""
        app, stage = self._app, self._job.stages[0]
        busy = f"The {count_text(app.slots, 'slot')} had a task for {self._busy_share:.0%} of the run, and stage "
        busy += f"{stage.stage.id} took longest, with {count_text(stage.work.tasks, 'task')}."
        if by_executors := self._best_count("executors", app.executors_key, app.executors, busy, planned):
            yield by_executors
        # A size is changed by the number of executors as far as that goes, since the model knows that best.
        last_one = not by_executors or planned.get(app.executors_key) == "1"
        if last_one and (by_cores := self._best_count("cores", keys.EXECUTOR_CORES, app.cores_per_jvm, busy, planned)):
            yield by_cores
        if self._plan.minimizes_cost:
            yield from self._smaller_pods(planned)

    def _smaller_pods(self, planned: Settings) -> Iterator[Proposal]:
        """The price of these cuts is known. The run shows whether they cost time."""
        app, alone = self._app, self._job.replay.driver_seconds / self._job.replay.seconds
        why = f"The driver has {app.count(keys.DRIVER_CORES)} cores, and its own work seldom uses more than one."
        if fewer := self.weigh("driver-cores", {keys.DRIVER_CORES: "1"}, why, planned):
            yield replace(fewer, error=math.hypot(fewer.error, DIAGNOSIS.driver_error * alone))
        for key in sorted(
            (self._plan.named.keys() & keys.SIZING) - {*keys.EXECUTORS, keys.EXECUTOR_CORES} - planned.keys()
        ):
            setting, least = CATALOGUE[key], self._plan.named[key].low
            if least and (half := max(least, setting.read(app.value(key)) / 2)) < setting.read(app.value(key)):
                why = f"Its min in parameters allows a cut from {app.value(key)}, and no run has shown a need for more."
                if smaller := self.weigh("less-memory", {key: setting.write(half)}, why, planned):
                    yield smaller

    def experiments(self) -> Iterator[Proposal]:
        """Yields changes that no finding calls for, but whose effect the run leaves open."""
        tasks, app = self._job.profile.total.metrics, self._app
        stage = max(self._job.profile.stages, key=lambda each: each.metrics.gc_time)
        why = f"Garbage collection took {tasks.gc_time / tasks.task_time:.0%} of task time, most in stage {stage.id}"
        collector = {} if app.has_java_options else {f"spark.{task_role(app)}.extraJavaOptions": "-XX:+UseParallelGC"}
        heap = CATALOGUE[heap_key(app)]
        for kind, change, how in (
            ("throughput-collector", collector, "a batch job has no use for the default collector's short pauses"),
            ("more-memory", {heap.key: heap.write(2 * heap.read(app.value(heap.key)))}, "a larger heap needs fewer"),
        ):
            if proposal := self.weigh(kind, change, f"{why}, and {how}.", {}):
                yield replace(proposal, error=math.hypot(proposal.error, proposal.gain))
        yield from self._defaults()

    def _defaults(self) -> Iterator[Proposal]:
        """A setting that is far from Spark's default may be a mistake, even if the model does not know its effect."""
        view, replay = self._job.stages[0], self._job.replay
        why = f"Stage {view.stage.id} took {duration_text(view.seconds)} with a value far from Spark's default."
        for key in sorted((self._app.conf.keys() & CATALOGUE.keys()) - MODELLED - self._request.idle_keys):
            if (default := _far_default(self._app, key)) and (back := self.weigh("default", {key: default}, why, {})):
                yield replace(back, error=DIAGNOSIS.unknown_effect * replay.active_seconds / replay.seconds)

    def weigh(self, kind: str, change: Settings, reason: str, planned: Settings) -> Proposal | None:
        """Returns None if the change may not be made, would be late, or would lose on a larger input."""
        change = nearest_safe(change, lambda each: self._violations(planned | each))
        if not (change := {key: value for key, value in change.items() if value != self._app.value(key)}):
            return None
        before, after = self.predict(planned), self.predict(planned | change)
        if self._overrun(after) > max(1, self._overrun(before)):
            return None
        gain = self._gain(before, after)
        if gain > 0 and self._overrun(before) <= 1 and self._loses_as_it_grows(planned, change):
            return None
        return Proposal(kind, change, reason, gain, math.sqrt(max(1e-6, after.error**2 - before.error**2)))

    def shows_gain(self, change: Settings, together: Settings, run: RunProfile) -> bool:
        """Tells whether a run with all of `together` was clearly better than the rest of them could have made it."""
        if self._plan.minimizes_cost and self._plan.price_ratio(self._base | change) < self._plan.price_ratio(
            self._base
        ):
            return True  # Its price is its evidence.
        rest = {key: value for key, value in together.items() if key not in change}
        without, with_it = self.predict(rest), self.predict(together)
        return seconds_of(run) < min(without.seconds, math.sqrt(without.low * with_it.high))

    def predict(self, change: Settings, input_scale: float = 1) -> Prediction:
        return self._advisor.predict(change, input_scale)

    def _loses_as_it_grows(self, planned: Settings, change: Settings) -> bool:
        """A size only has to beat the job as it is. Any other change must hold by itself."""
        start = {} if change.keys() <= keys.SIZING else planned
        before, after = (self.predict(each, DIAGNOSIS.growth) for each in (start, planned | change))
        return self._objective(after) > (1 + DIAGNOSIS.most_loss_when_grown) * self._objective(before)

    def _best_count(self, kind: str, key: str, now: int, evidence: str, planned: Settings) -> Proposal | None:
        """Of the counts that gain nearly as much as the best, it takes the one that is nearest to the present."""
        counts = {max(1, round(now * factor)) for factor in _SIZES} | {now + 1} if key in self._plan.space else set()
        weighed = (self.weigh(kind, {key: str(count)}, evidence, planned) for count in sorted(counts))
        gains = [each for each in weighed if each and each.gain > 0]
        enough = DIAGNOSIS.nearly_best * max((each.gain for each in gains), default=0)
        nearly_best = (each for each in gains if each.gain >= enough)
        if not (best := min(nearly_best, key=lambda each: abs(math.log(int(each.change[key]) / now)), default=None)):
            return None
        count, seconds = int(best.change[key]), duration_text(self.predict(planned | best.change).seconds)
        reason = f"{evidence} With {count_text(count, kind[:-1])} it should take {seconds}."
        return replace(best, kind=f"{'more' if count > now else 'fewer'}-{kind}", reason=reason)

    @property
    def _busy_share(self) -> float:
        return min(1, self._job.profile.total.metrics.slot_time / 1000 / self._job.replay.seconds / self._app.slots)

    def _objective(self, predicted: Prediction) -> float:
        return self._plan.prices.of_hours(predicted.held) if self._plan.minimizes_cost else predicted.seconds

    def _overrun(self, predicted: Prediction) -> float:
        """Returns the time over that which is allowed. A deadline must hold for the whole interval."""
        seconds = predicted.high if self._plan.deadline_seconds else predicted.seconds * DIAGNOSIS.time_margin
        return seconds / self._allowed_seconds

    def _gain(self, before: Prediction, after: Prediction) -> float:
        """While a job is late, getting it in time is the gain, and cost only tells apart the sizes that do."""
        gain = math.log(self._objective(before) / self._objective(after))
        if before.seconds <= self._allowed_seconds:
            return gain
        sooner = math.log(self._overrun(before) / max(1, self._overrun(after)))
        return sooner + (1 + gain if self._overrun(after) <= 1 else 0)

    def _violations(self, change: Settings) -> list[safety.Violation]:
        return self._plan.violations(self._base | change, self._request.evidence)


def _far_default(app: Application, key: str) -> str | None:
    """Small buffers and blocks cost time, and so do long waits and a protection that is off."""
    setting = CATALOGUE[key]
    if not (setting.numeric or key in PROTECTIONS) or not (text := setting.default_for(app.spark_version or "")):
        return None
    own, default = app.read(key, setting.read, 0.0), setting.read(text)
    smaller, larger = (default, own) if setting.kind == "time" else (own, default)
    return text if smaller * DIAGNOSIS.far_from_default < larger else None
