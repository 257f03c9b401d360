"""Says how much work a job's next run may have, from its weekly pattern and its growth."""

import math
import statistics

from sparktune.api.history import ProductionRun
from sparktune.policy.config import CONFIG, WEEK

_LEAST_WEEKLY_PAIRS = 4


def expected_work(runs: list[ProductionRun], number: int) -> tuple[float, float]:
    """Returns a bound on the work of run `number`, and on that of the heaviest run of the coming week."""
    logs = {run.number: math.log(run.work) for run in runs if run.work}
    changes = [log - logs[each - WEEK] for each, log in logs.items() if each - WEEK in logs]
    heaviest = max(list(logs.values())[-WEEK:])
    if len(changes) < _LEAST_WEEKLY_PAIRS or number - WEEK not in logs:
        return (math.exp(heaviest + CONFIG.unknown_growth),) * 2
    growth = statistics.median(changes)
    error = math.sqrt(statistics.fmean((change - growth) ** 2 for change in changes))
    # A jump in the latest run is taken to last.
    usual = logs[number - WEEK] + max(growth, changes[-1]) + CONFIG.forecast_errors * error
    heaviest += max(0, growth)
    return math.exp(min(usual, heaviest)), math.exp(heaviest)


def measures_work(runs: list[ProductionRun]) -> bool:
    """Tells whether task time is about in proportion to the work that these runs report."""
    pairs = [
        (math.log(run.work), math.log(metrics.task_seconds))
        for run in runs
        if run.work and (metrics := run.status.complete_metrics) and metrics.task_seconds
    ]
    left = [seconds - work for work, seconds in pairs]
    return bool(pairs) and statistics.pstdev(left) <= CONFIG.prior_noise + statistics.pstdev(s for _, s in pairs)
