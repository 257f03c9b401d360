"""Runs as TD3 sees them: a state, an action in the unit cube, and a reward."""

import math
from contextlib import suppress

import numpy as np

from sparktune.api.model import Run
from sparktune.api.trial import NodeLoad
from sparktune.search.config import RANKING
from sparktune.search.plan import Plan
from sparktune.spark.space import Space, Vector
from sparktune_rl import deepcat
from sparktune_rl.replay import Transition

STATE_SIZE = 10
_UNKNOWN_LOAD = 0.5


def state(load: NodeLoad | None, job: Run) -> Vector:
    """Node load, whether it is known, and the size of the job."""
    loads = np.log1p([*load.mean, *load.max]) if load else np.full(6, _UNKNOWN_LOAD)
    sizes = [job.baseline_seconds / 60, job.baseline_slots / 8, job.baseline_memory_mib / 16384]
    return np.array([*loads, float(load is not None), *(math.log(size) / 4 for size in sizes)])


def numbers(space: Space, run: Run) -> dict[str, float]:
    """A run's settings in this space. What it did not search is taken to be this job's own value."""
    known = space.numbers({})
    for key in known.keys() & run.settings.keys():
        # Another job may have added the same key with a value of another kind.
        with suppress(ValueError):
            known[key] = space.parameters[key].setting.read(run.settings[key])
    return known


def reward(plan: Plan, run: Run) -> float:
    if run.failed or not run.seconds:
        return deepcat.reward(None)
    # Runs that were measured elsewhere have no price.
    if not (plan.minimizes_cost and run.cost and run.baseline_cost):
        return deepcat.reward(run.seconds / run.baseline_seconds)
    own_deadline = plan.deadline_seconds if run.workload == plan.workload_key else None
    lateness = run.seconds / (own_deadline or RANKING.max_slowdown * run.baseline_seconds)
    ratio = run.cost / run.baseline_cost
    # A run that is late is no better than the baseline, however cheap it was.
    return deepcat.reward(max(ratio, 1) * lateness if lateness > 1 else ratio)


def transition(plan: Plan, run: Run) -> Transition:
    space = plan.space
    action = np.array([space.parameters[key].encode(number) for key, number in numbers(space, run).items()])
    return Transition(state(run.load, run), action, reward(plan, run), state(run.next_load or run.load, run))
