"""Everything about a tuning that is known before its first run."""

import math
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from sparktune import safety
from sparktune.api.job import JobSpec
from sparktune.errors import UserError
from sparktune.safety.search_space import safe_space
from sparktune.spark import units
from sparktune.spark.application import Application
from sparktune.spark.capacity import Capacity, ClusterLimits
from sparktune.spark.catalogue import CATALOGUE, MAX_EXECUTORS, SIZING, TASK_CPUS, Settings
from sparktune.spark.documents import digest
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import Footprint, Resources, footprint, overhead_mib
from sparktune.spark.never_ends import check_ends
from sparktune.spark.parameters import ParameterOverride, build_space, without_inert
from sparktune.spark.prices import Prices
from sparktune.spark.space import Parameter, Space
from sparktune.workloads import builtin

_PROGRESS_TIMEOUT = "30m"


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    original: Application
    """The user's application, which the result patches."""
    baseline: Application
    """The same application, with the settings that `trialOverrides` gives every trial."""
    space: Space
    limits: Resources
    prices: Prices
    room: ClusterLimits
    notes: list[str]
    named: dict[str, safety.Range]
    """The settings that `parameters` asks to have searched."""
    _sizes: dict[frozenset[tuple[str, str]], Footprint] = field(default_factory=dict, compare=False)
    checked: dict[str, dict[str, str | None]] = field(default_factory=dict, init=False, compare=False)
    """The answers of `constraint_violation` for settings that have been run, by evidence and then by settings."""

    @property
    def own_timer(self) -> bool:
        return self.spec.workload.hibench is not None

    @property
    def minimizes_cost(self) -> bool:
        return self.spec.objective.minimize == "cost"

    @property
    def deadline_seconds(self) -> float | None:
        deadline = self.spec.objective.deadline
        return units.duration_seconds(deadline) if deadline else None

    @property
    def progress_timeout_seconds(self) -> float:
        return units.duration_seconds(self.spec.budget.progress_timeout or _PROGRESS_TIMEOUT)

    @cached_property
    def budget_key(self) -> str:
        return digest([part.document() for part in (self.spec.budget, self.spec.training, self.spec.limits)], 8)

    @cached_property
    def workload_key(self) -> str:
        """It is the same for every tuning of one job. Arguments may hold secrets, so they stay out of it."""
        if hibench := self.spec.workload.hibench:
            return digest([hibench.name, hibench.size])
        reference = self.spec.workload.application_ref
        code = [self.original.main_file.partition("?")[0], self.original.main_class]
        image_without_tag = re.sub(r"(:[\w.-]+)?(@.*)?$", "", str(self.original.image))
        return digest([*code, image_without_tag, reference and reference.name])

    @cached_property
    def family_key(self) -> str:
        """It is the same at every input size, and for measured runs that bear the job's name."""
        named = self.spec.workload.hibench or self.spec.workload.application_ref
        return digest([named.name]) if named else self.workload_key

    def application(self, settings: Settings) -> Application:
        return with_settings(self.baseline, settings)

    def with_bounds(self, settings: Settings) -> Settings:
        """A bound that the trials put on an unbounded job is part of what was measured, so it is published too."""
        bounded = self.baseline.dynamic and MAX_EXECUTORS not in self.original.conf
        return ({MAX_EXECUTORS: self.baseline.conf[MAX_EXECUTORS]} if bounded else {}) | settings

    def in_force(self, settings: Settings) -> Settings:
        """Adds the baseline's value of everything that could have been searched, whether it is pinned or not."""
        return self._searchable | settings

    @cached_property
    def _searchable(self) -> Settings:
        parameters = build_space(self.baseline, {})[0].parameters | self.space.parameters
        values = {key: p.baseline_text for key, p in parameters.items()}
        task_cpus = self.baseline.read(TASK_CPUS, float, 1.0)
        return values | ({TASK_CPUS: f"{task_cpus:g}"} if task_cpus != 1 else {})

    def size(self, settings: Settings) -> Footprint:
        sizing = frozenset(item for item in settings.items() if item[0] in SIZING)
        if sizing not in self._sizes:
            self._sizes[sizing] = footprint(self.application(dict(sizing)))
        return self._sizes[sizing]

    def price_ratio(self, settings: Settings) -> float:
        """Returns the price of a second with these settings, divided by the baseline's."""
        return self.prices.per_second(self.size(settings).total) / self.prices.per_second(self.size({}).total)

    def capacity_violation(self, settings: Settings) -> str | None:
        """Returns the reason why the limits or the cluster cannot hold these settings, if there is one."""
        size = self.size(settings)
        if not size.total.within(self.limits):
            return f"it asks for {size.total}, and spec.limits allows {self.limits}"
        return self.room.constraint_violation(size)

    def constraint_violation(self, settings: Settings, evidence: safety.Evidence | None = None) -> str | None:
        """Returns a reason not to launch these settings. With no evidence, only a reason that no run could remove."""
        violations = safety.check(self.baseline, settings, evidence or safety.Evidence(self.named))
        if violation := next((each for each in violations if evidence or each.lasting), None):
            return str(violation)
        size = self.size(settings)
        # Until executors have waited in vain, an autoscaler may add nodes for them.
        grows = evidence and evidence.nodes_ran_out and not size.total.within(self.size({}).total)
        if grows and size.executors > self.room.executors_on_nodes(size):
            return f"the nodes cannot hold {size.executors} executors of {size.executor.requests}, and none were added"
        return self.capacity_violation(settings)

    def violations(self, settings: Settings, evidence: safety.Evidence) -> list[safety.Violation]:
        """Returns why these settings may not run, where only what the user wrote limits the range of each."""
        found = []
        for key, value in settings.items():
            if not self.may_change(key):
                found.append(safety.Violation(key, "it is pinned, or has no effect"))
            elif asked := self.named.get(key):
                number = self.space.parameters[key].setting.read(value)
                if (nearest := min(max(number, asked.low or -math.inf), asked.high or math.inf)) != number:
                    found.append(safety.Violation(key, "it is outside its range in parameters", nearest))
        if found := found or safety.check(self.baseline, settings, evidence):
            return found
        reason = self.constraint_violation(settings, evidence)
        return [safety.Violation(key, reason) for key in settings if key in SIZING] if reason else []

    def may_change(self, key: str) -> bool:
        """A setting that is not searched may still be changed for a finding, unless it sizes a pod or is pinned."""
        if key in self.space:
            return True
        if f"{key}Factor" in self.space and key not in self.spec.parameters:
            return True  # A measured overhead is met with a size.
        pinned = key in self.spec.workload.trial_overrides.spark_conf or key in self.spec.parameters
        return not pinned and key not in SIZING and key in CATALOGUE and CATALOGUE[key].kind != "choice"

    def reaching(self, all_settings: Iterable[Settings]) -> "Plan":
        """Widens the search space to hold these settings. A mistake is by nature far from the right value."""
        parameters = dict(self.space.parameters)
        for key, value in (item for settings in all_settings for item in settings.items() if self.may_change(item[0])):
            if key not in parameters:
                own = CATALOGUE[key].read(self.baseline.value(key) or overhead_mib(self.baseline, key.split(".")[1]))
                parameters[key] = Parameter(CATALOGUE[key], own, own, own)
            parameters[key] = parameters[key].reaching(value)
        return self if parameters == self.space.parameters else replace(self, space=Space(parameters.values()))

    def only(self, keys: Container[str]) -> "Plan":
        return replace(self, space=Space(each for key, each in self.space.parameters.items() if key in keys))

    def fit(
        self, numbers: dict[str, float], anchor: Settings, evidence: safety.Evidence | None = None
    ) -> Settings | None:
        """Returns the nearest settings that may be launched, moving sizes back towards those of `anchor`."""
        start, evidence = self.space.numbers(anchor), evidence or safety.Evidence(self.named)
        for share in (1, 0.8, 0.6, 0.4, 0.2, 0):
            drawn = {
                key: start[key] + (number - start[key]) * share if key in SIZING and number > start[key] else number
                for key, number in numbers.items()
            }
            settings = without_inert(self.baseline, self._made_safe(drawn, evidence))
            if not self.constraint_violation(settings, evidence):
                return settings
        return None

    def _made_safe(self, numbers: dict[str, float], evidence: safety.Evidence) -> Settings:
        settings = self.space.settings(numbers)
        # Mending one value can bring up another, as a heap that goes back up allows a larger broadcast.
        for _ in range(3):
            violations = [each for each in safety.check(self.baseline, settings, evidence) if each.key in self.space]
            if not violations:
                break
            own = self.space.numbers({})
            nearest = {each.key: own[each.key] if each.nearest is None else each.nearest for each in violations}
            settings = self.space.settings(self.space.numbers(settings) | nearest)
        return settings


def make_plan(spec: JobSpec, original: Application, prices: Prices, capacity: Capacity) -> Plan:
    if not spec.workload.runs_to_completion:
        check_ends(original)
    overridden = spec.workload.trial_overrides.spark_conf
    if resizing := sorted(overridden.keys() & SIZING):
        raise UserError(
            "InvalidSpec",
            f"trialOverrides may not set {resizing[0]}: the result would not be what was measured",
        )
    baseline = replace(original, conf=original.conf | overridden)
    notes = []
    if baseline.dynamic and MAX_EXECUTORS not in baseline.conf:
        baseline = _with_most_executors(spec, baseline)
        notes.append(
            f"The job sets no maxExecutors, so its trials stop at the {baseline.executors} that the limits hold."
        )
    overrides = {
        key: ParameterOverride(override.min, override.max, override.pinned) for key, override in spec.parameters.items()
    }
    overrides |= {key: ParameterOverride(pinned=True) for key in overridden}
    space, space_notes = build_space(baseline, overrides)
    named = {key: _range(space, key, override) for key, override in overrides.items() if key in space}
    space, safety_notes = safe_space(baseline, space, safety.Evidence(named))
    asked = footprint(baseline).total
    default = builtin.LIMITS[spec.workload.hibench.size] if spec.workload.hibench else asked
    limits = _limits(spec, Resources(max(default.cores, asked.cores), max(default.memory_mib, asked.memory_mib)))
    if not asked.within(limits):
        raise UserError(
            "LimitsTooTight", f"the baseline asks for {asked}, over the limits of {limits}: raise spec.limits"
        )
    room = capacity.limits_for(baseline)
    plan = Plan(spec, original, baseline, space, limits, prices, room, notes + space_notes + safety_notes, named)
    least = plan.size(space.settings({key: parameter.low for key, parameter in space.parameters.items()})).total
    if not least.within(limits):
        raise UserError("LimitsTooTight", f"spec.parameters asks for at least {least}, over the limits of {limits}")
    return plan


def _range(space: Space, key: str, override: ParameterOverride) -> safety.Range:
    read = space.parameters[key].setting.read
    return safety.Range(*(None if end is None else read(end) for end in (override.low, override.high)))


def _limits(spec: JobSpec, default: Resources) -> Resources:
    cores, memory = spec.limits.cores, spec.limits.memory
    return Resources(
        units.quantity(cores) if cores else default.cores,
        units.quantity(memory) / units.MIB if memory else default.memory_mib,
    )


def _with_most_executors(spec: JobSpec, app: Application) -> Application:
    if not (spec.limits.cores or spec.limits.memory):
        raise UserError(
            "InvalidSpec",
            "the job has dynamic allocation with no maxExecutors, so nothing bounds a trial: set spec.limits",
        )
    size = footprint(app)
    spare, pod = (
        _limits(spec, Resources(math.inf, math.inf)) + size.driver.requests * -1,
        size.executor.requests,
    )
    most = int(min(spare.cores / pod.cores, spare.memory_mib / pod.memory_mib))
    return with_settings(app, {MAX_EXECUTORS: str(max(1, most))})
