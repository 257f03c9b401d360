"""Proves a candidate on fresh runs, interleaved with the baseline's.

The run that made it the candidate is never evidence: the best of ten is lucky by construction.
"""

import statistics
from dataclasses import dataclass, field, replace

from sparktune.api.status import Verdict
from sparktune.api.trial import Outcome, Trial
from sparktune.search.config import RANKING
from sparktune.tuning import neighbours
from sparktune.tuning.config import TUNING
from sparktune.tuning.sequential_test import GainEstimate, weigh
from sparktune.tuning.study import Study


@dataclass(frozen=True)
class Confirmation:
    candidate: Trial
    pairs: list[tuple[Trial, Trial]] = field(default_factory=list)
    """Each holds the baseline's run and then the candidate's, whichever came first."""
    candidate_runs: list[Trial] = field(default_factory=list)
    evidence: GainEstimate | None = None
    verdict: Verdict | None = None
    reason: str = ""
    message: str = ""
    baseline_next: bool = False

    @property
    def won(self) -> bool:
        return self.verdict in (Verdict.IMPROVED, Verdict.RESCUED)

    def rejected(self, reason: str, message: str) -> "Confirmation":
        return replace(self, verdict=Verdict.NO_IMPROVEMENT, reason=reason, message=message)


def confirmations(study: Study) -> list[Confirmation]:
    numbers = {trial.spec.candidate for trial in study.trials}
    return [confirm(study, trial) for trial in study.searched if trial.spec.number in numbers and trial.settings]


def confirm(study: Study, candidate: Trial) -> Confirmation:
    runs = [trial for trial in study.trials if trial.spec.candidate == candidate.spec.number]
    own_runs = [run for run in runs if run.settings]
    pairs, unpaired = _pair(runs)
    state = Confirmation(candidate, pairs, [run for run in own_runs if run.status.measured])
    if fault := next(filter(None, (_fault(study, run) for run in own_runs)), None):
        return state.rejected(*fault)
    if not study.baseline:
        return _rescue(state, runs)
    # Alternating who goes first cancels steady drift, and whatever one run leaves in caches.
    state = replace(state, baseline_next=bool(unpaired.settings) if unpaired else len(pairs) % 2 == 1)
    if any(_skipped_work(study.baseline, baseline) for baseline, _ in pairs):
        return state.rejected(
            "WorkSkipped",
            "The baseline now ends far sooner than it first did, perhaps because its output exists. "
            "Give each trial its own output with ${trial} in trialOverrides.",
        )
    tick = 0.001 if study.plan.own_timer or study.plan.baseline.local_threads else 1
    resolution = tick / max(tick, min((run.status.seconds or 0 for pair in pairs for run in pair), default=1))
    evidence = weigh([(study.objective(a), study.objective(b)) for a, b in pairs], resolution)
    state = replace(state, evidence=evidence)
    if evidence is None or not (evidence.proven or evidence.hopeless):
        return state
    if evidence.hopeless:
        return state.rejected("GainNotProven", "The best settings did not clearly beat the baseline on fresh runs.")
    slowdown = statistics.geometric_mean((b.status.seconds or 1) / (a.status.seconds or 1) for a, b in pairs)
    if not study.plan.deadline_seconds and slowdown > RANKING.max_slowdown:
        return state.rejected(
            "TooSlow",
            f"The cheapest settings were {slowdown - 1:.0%} slower than the baseline. "
            "Set objective.deadline if the job may take longer.",
        )
    return replace(state, verdict=Verdict.IMPROVED, reason="Improved")


def _pair(runs: list[Trial]) -> tuple[list[tuple[Trial, Trial]], Trial | None]:
    """Pairs neighbouring runs of the two kinds. It also returns the run that awaits its partner."""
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


def _fault(study: Study, run: Trial) -> tuple[str, str] | None:
    """Returns what rules a candidate out, however its other runs went."""
    if cause := run.status.memory_cause:
        return "WinnerFailed", f"The best settings ran out of memory in {run.name} ({cause})."
    if run.status.inconclusive or run.status.outcome in (None, Outcome.UNSCHEDULABLE):
        return None
    if run.status.outcome != Outcome.SUCCEEDED:
        return "WinnerFailed", f"The best settings failed in {run.name} ({run.status.cause})."
    if study.plan.deadline_seconds and (run.status.seconds or 0) > study.plan.deadline_seconds:
        return "DeadlineMissed", f"The best settings missed the deadline in {run.name}."
    return None


def _rescue(state: Confirmation, runs: list[Trial]) -> Confirmation:
    """The candidate must work every time, and the baseline must run out of memory again in between."""
    failed_again = any(not run.settings and run.status.outcome == Outcome.OUT_OF_MEMORY for run in runs)
    if failed_again and len(state.candidate_runs) >= TUNING.rescue_runs:
        return replace(state, verdict=Verdict.RESCUED, reason="Rescued")
    return replace(state, baseline_next=bool(state.candidate_runs) and not failed_again)


def _skipped_work(first: Trial, later: Trial) -> bool:
    if first.status.checksum or not neighbours.comparable(first.status, later.status):
        return False
    return (later.status.seconds or 0) < TUNING.skipped_work_share * (first.status.seconds or 0)
