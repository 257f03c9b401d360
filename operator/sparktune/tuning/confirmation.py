"""Confirms a candidate on fresh runs, which take turns with the baseline's."""

from dataclasses import dataclass, field, replace

from sparktune.api.status import Verdict
from sparktune.api.trial import Outcome, Trial
from sparktune.search.config import RANKING
from sparktune.tuning import neighbours
from sparktune.tuning.config import TUNING
from sparktune.tuning.paired_proof import prove_in_pairs
from sparktune.tuning.proof import prove
from sparktune.tuning.sequential_test import GainEstimate
from sparktune.tuning.study import Study


@dataclass(frozen=True)
class Confirmation:
    candidate: Trial
    compared: list[Trial] = field(default_factory=list)
    """The evidence comes from these runs of both kinds."""
    candidate_runs: list[Trial] = field(default_factory=list)
    evidence: GainEstimate | None = None
    verdict: Verdict | None = None
    reason: str = ""
    message: str = ""
    baseline_next: bool = False
    buys_time: bool = False
    """The evidence is of duration, although the objective is cost."""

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
    state = Confirmation(candidate, candidate_runs=[run for run in own_runs if run.status.measured])
    if fault := next(filter(None, (_fault(study, run) for run in own_runs)), None):
        return state.rejected(*fault)
    if not study.baseline:
        return _rescue(state, runs)
    in_pairs = bool(runs and runs[0].settings)
    proof = prove_in_pairs(study, runs) if in_pairs else prove(study, candidate, runs)
    buys_time = not in_pairs and study.buys_time(candidate)
    state = replace(state, compared=proof.runs, baseline_next=proof.baseline_next, buys_time=buys_time)
    if any(_skipped_work(study.baseline, run) for run in proof.runs if not run.settings):
        return state.rejected(
            "WorkSkipped",
            "The baseline now ends far sooner than it first did, perhaps because its output exists. "
            "Give each trial its own output with ${trial} in trialOverrides.",
        )
    evidence = proof.estimate
    state = replace(state, evidence=evidence)
    if evidence is None or not (evidence.proven or evidence.hopeless):
        return state
    if evidence.hopeless:
        return state.rejected("GainNotProven", "The best settings did not clearly beat the baseline on fresh runs.")
    if state.buys_time and not any(map(study.is_late, (run for run in runs if not run.settings))):
        return state.rejected("GainNotProven", "The baseline met the deadline on fresh runs.")
    if not study.plan.deadline_seconds:
        if proof.slowdown is None:
            return state
        if proof.slowdown > RANKING.max_slowdown:
            return state.rejected(
                "TooSlow",
                f"The cheapest settings were {proof.slowdown - 1:.0%} slower than the baseline. "
                "Set objective.deadline if the job may take longer.",
            )
    return replace(state, verdict=Verdict.IMPROVED, reason="Improved")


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
