"""A paired t-test on fresh runs alone. It judges every confirmation that opens with a run of the candidate.

A rescue opens so, and comes here if its baseline completes after all. So do the confirmations that release 0.1.0
stored, whose verdicts must stand.
"""

import math
import statistics

from sparktune.api.trial import Trial
from sparktune.tuning import neighbours
from sparktune.tuning.proof import Proof, resolution
from sparktune.tuning.sequential_test import LEAST_GAIN, LogRatio, SequentialTest
from sparktune.tuning.study import Study

PAIRED_TEST = SequentialTest({3: 0.005, 4: 0.01, 5: 0.015}, other_level=0.025, futility_gain=LEAST_GAIN)
"""The looks share their data, so together they report a false gain in under 2.5% of confirmations."""


def prove_in_pairs(study: Study, fresh: list[Trial]) -> Proof:
    pairs, unpaired = _pair(fresh)
    runs = [run for pair in pairs for run in pair]
    # Alternating who goes first cancels steady drift, and whatever one run leaves in caches.
    baseline_next = bool(unpaired.settings) if unpaired else len(pairs) % 2 == 1
    if len(pairs) < 2:
        return Proof(runs, baseline_next)
    ratios = [math.log(study.objective(b) / study.objective(a)) for a, b in pairs]
    # A clock that counts whole seconds can give equal times even though the runs are noisy.
    spread = max(statistics.stdev(ratios), resolution(study, runs) / math.sqrt(6))
    ratio = LogRatio(statistics.fmean(ratios), spread / math.sqrt(len(pairs)), len(pairs) - 1)
    slowdown = statistics.geometric_mean((b.status.seconds or 1) / (a.status.seconds or 1) for a, b in pairs)
    return Proof(runs, baseline_next, PAIRED_TEST.look(ratio, len(pairs)), slowdown)


def _pair(runs: list[Trial]) -> tuple[list[tuple[Trial, Trial]], Trial | None]:
    """Pairs neighbouring runs, with the baseline's first. It also returns the run that awaits its partner."""
    pairs = []
    waiting: Trial | None = None
    for run in (run for run in runs if run.status.measured):
        same_budget = waiting and waiting.spec.budget_key == run.spec.budget_key
        if waiting and same_budget and bool(waiting.settings) != bool(run.settings):
            if neighbours.comparable(waiting.status, run.status):
                pairs.append((run, waiting) if waiting.settings else (waiting, run))
            waiting = None
        else:
            waiting = run
    return pairs, waiting
