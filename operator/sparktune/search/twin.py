"""A job's twin is the stage model fitted to its baseline. It stands in for the runs that DeepCAT would train on."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparktune.analysis.model.effects import MODELLED
from sparktune.analysis.model.stage_model import INTERVAL_ERRORS
from sparktune.api.model import Run
from sparktune.api.trial import NodeLoad, Outcome
from sparktune.search import transitions
from sparktune.search.config import DIAGNOSIS
from sparktune.search.proposals import Proposals
from sparktune.search.strategy import SuggestionRequest
from sparktune.spark.catalogue import CATALOGUE, SIZING, Settings
from sparktune.spark.space import Space, Vector
from sparktune.spark.units import count_text, duration_text
from sparktune_rl.replay import Transition

_INDIFFERENCE = 0.02  # in the log of the objective, between two values of a setting
_CHARGE_A_CHANGE = 1.02  # on an episode's time and cost, which leads the agent to the fewest changes
_PROBES = (0, 0.25, 0.5, 0.75, 1)
_MOST_LOAD = 3
_LEAST_RUNS, _LEAST_T = 10, 4  # for a trend. A dozen settings are tested at once, so the bar is high.


class Twin:
    def __init__(self, request: SuggestionRequest, proposals: Proposals, runs: list[Run]) -> None:
        """`runs` are the job's real runs, with the baseline first."""
        self._plan, self._evidence = request.plan, request.evidence
        self._proposals, self._baseline = proposals, runs[0]
        self._trends = dict(self._trends_in([run for run in runs if not run.failed]))
        self.known = MODELLED | self._trends.keys()
        mends = proposals.mends()
        self._advice = {key: each for each in reversed(mends) for key in each.change}
        called_for = [each.change for each in (*mends, *proposals.sizes({}), *proposals.experiments())]
        gains = list(self._gainful([*called_for, *self._probes()]))
        self.plan = self._plan.reaching(gains)
        """Its space is wide enough for every change that gains."""
        free = set(self._trends).union(self._plan.named, *gains)
        self.actions = replace(
            self.plan, space=Space(p for key, p in self.plan.space.parameters.items() if key in free)
        )
        """Its space holds only the settings that the agent may move."""
        self._launched: dict[frozenset[tuple[str, str]], Settings | None] = {}

    @property
    def stages(self) -> int:
        return len(self._proposals.model.latest.stages)

    def episode(self, action: Vector, rng: np.random.Generator) -> Transition:
        """Plays one run. The twin knows nothing of node load, so it varies that to teach the agent to ignore it."""
        settings, run = self._made_safe(action), self._baseline.model_copy(update={"outcome": Outcome.FAILED})
        if settings is not None:
            run = self._run(settings, rng.normal() / INTERVAL_ERRORS)
        load = np.abs(rng.uniform(0, _MOST_LOAD) * rng.normal(1, 0.3, 6)).tolist()
        state = transitions.state(NodeLoad(mean=load[:3], max=load[3:]) if rng.random() < 0.7 else None, run)
        return Transition(state, action, transitions.reward(self._plan, run), state)

    def trimmed(self, action: Vector) -> Settings:
        """Returns the action's settings without the changes that the twin sees no gain in."""
        settings, parameters = dict(self._made_safe(action) or {}), self.plan.space.parameters
        optional = [key for key in settings if key in self.known and not parameters[key].forced]
        while idle := [key for key in optional if key in settings and self._gain(key, settings) < DIAGNOSIS.least_gain]:
            # Of two changes that cure the same fault, the one that a finding calls for stays.
            del settings[min(idle, key=lambda key: (key in self._advice, self._gain(key, settings)))]
        for key in (key for key in optional if key in settings and key in MODELLED):
            # Among values that the twin cannot tell apart, the finding's has a margin for the input to grow.
            usual = self._advice[key].change[key] if key in self._advice else self._default(key)
            if usual and abs(self._gain(key, settings | {key: usual}) - self._gain(key, settings)) < _INDIFFERENCE:
                settings[key] = usual
        return settings

    def may_beat(self, settings: Settings, run: Run) -> bool:
        """Tells whether these settings would do better than a real run, at the good end of their interval."""
        return transitions.reward(self._plan, self._run(settings, -1)) > transitions.reward(self._plan, run)

    def reasons(self, settings: Settings) -> dict[str, str]:
        return {key: self._reason(key, settings) for key in settings if self._gain(key, settings) > 0}

    def _trends_in(self, runs: list[Run]) -> Iterator[tuple[str, float]]:
        """Yields the slope of log time for each setting that the stage model lacks, if real runs clearly show one."""
        space, timed = self._plan.space, [run for run in runs if run.seconds]
        if len(timed) < _LEAST_RUNS:
            return
        tried = [space.settings(transitions.numbers(space, run)) for run in timed]
        expected = [self._proposals.predict(each).seconds for each in tried]
        unexplained = np.log([(run.seconds or 0) / run.baseline_seconds for run in timed]) - np.log(expected)
        for key, units in zip(space.parameters, np.array([space.encode(each) for each in tried]).T, strict=True):
            if key not in MODELLED and np.ptp(units):
                (slope, _), covariance = np.polyfit(units, unexplained, 1, cov=True)
                if abs(slope) > max(DIAGNOSIS.least_gain, _LEAST_T * math.sqrt(covariance[0, 0])):
                    yield key, float(slope)

    def _trend(self, key: str, value: str) -> float:
        parameter = self._plan.space.parameters[key]
        return self._trends[key] * (
            parameter.encode(parameter.setting.read(value)) - parameter.encode(parameter.baseline)
        )

    def _probes(self) -> Iterator[Settings]:
        for key in sorted(filter(self._plan.may_change, MODELLED & CATALOGUE.keys())):
            parameter = self._plan.space.parameters.get(key)
            values = [parameter.setting.write(parameter.decode(unit)) for unit in _PROBES] if parameter else []
            yield from ({key: value} for value in dict.fromkeys([self._default(key), *values]) if value)

    def _default(self, key: str) -> str | None:
        return None if key in SIZING else CATALOGUE[key].default_for(self._plan.baseline.spark_version or "")

    def _gainful(self, changes: list[Settings]) -> Iterator[Settings]:
        """A change may gain only once the faults are mended, as a partition size does with adaptive execution on."""
        for change in changes:
            mended = {key: each.change[key] for key, each in self._advice.items() if key not in change}
            for planned in ({}, mended) if mended else ({},):
                if (weighed := self._proposals.weigh("", change, "", planned)) and weighed.gain >= DIAGNOSIS.least_gain:
                    yield weighed.change
                    break

    def _made_safe(self, action: Vector) -> Settings | None:
        wanted = self.actions.space.decode(action)
        if (key := frozenset(wanted.items())) not in self._launched:
            self._launched[key] = self.plan.fit(self.plan.space.numbers(wanted), {}, self._evidence)
        return self._launched[key]

    def _run(self, settings: Settings, luck: float) -> Run:
        """`luck` is a place in the prediction's interval, which covers the cluster, the model's error and noise."""
        own, then = self._proposals.predict({}), self._proposals.predict(settings)
        factor = ((then.high if luck > 0 else then.low) / then.seconds) ** abs(luck) * _CHARGE_A_CHANGE ** len(settings)
        factor *= math.exp(sum(self._trend(key, value) for key, value in settings.items() if key in self._trends))
        price, run = self._plan.prices.of_hours, self._baseline
        cost = run.baseline_cost and run.baseline_cost * factor * price(then.held) / (price(own.held) or math.inf)
        return run.model_copy(
            update={"seconds": run.baseline_seconds * factor * then.seconds / own.seconds, "cost": cost}
        )

    def _gain(self, key: str, settings: Settings) -> float:
        """Returns what one of the settings adds to the rest."""
        if key in self._trends:
            return -self._trend(key, settings[key])
        weighed = self._proposals.weigh("", {key: settings[key]}, "", _without(key, settings))
        return weighed.gain if weighed and weighed.change == {key: settings[key]} else -math.inf

    def _reason(self, key: str, settings: Settings) -> str:
        if key in self._trends:
            share = -math.expm1(self._trend(key, settings[key]))
            return f"The trend over this job's earlier runs says that this value takes {share:.0%} off its time."
        if (advice := self._advice.get(key)) and advice.change[key] == settings[key]:
            return advice.reason
        replay, arms = self._proposals.model.latest, (_without(key, settings), settings)
        apps = [self._plan.application(each) for each in arms]
        stages = []
        for stage, seconds in zip(replay.stages, replay.stage_seconds, strict=True):
            (old, before), (new, after) = filter(None, (replay.stage_with(stage.id, app) for app in apps))
            stages.append((seconds * (before - after), seconds, stage.id, stage.metrics.tasks, old.tasks, new.tasks))
        _, seconds, stage_id, tasks, old_tasks, new_tasks = max(stages)
        without, with_it = map(self._proposals.predict, arms)
        split = f"it has {count_text(new_tasks, 'task')} and " if new_tasks != old_tasks else ""
        effect = f"takes {duration_text(with_it.seconds)} instead of {duration_text(without.seconds)}"
        if self._plan.minimizes_cost and (cost := self._plan.prices.of_hours(without.held)):
            effect += f", at {self._plan.prices.of_hours(with_it.held) / cost:.0%} of the cost"
        took = f"Stage {stage_id} took {duration_text(seconds)}, with {count_text(tasks, 'task')}."
        return f"{took} With this value, the stage model expects that {split}the job {effect}."


def _without(key: str, settings: Settings) -> Settings:
    return {other: value for other, value in settings.items() if other != key}
