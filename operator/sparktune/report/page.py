"""Computes the page's figures and headline, and fills in its template."""

import math
from dataclasses import dataclass

from sparktune.api.status import JobStatus, Verdict
from sparktune.api.trial import Trial
from sparktune.report import charts, pages
from sparktune.spark import units


@dataclass(frozen=True)
class Tuning:
    name: str
    place: str
    objective: str
    message: str
    status: JobStatus
    trials: list[Trial]


def render(tuning: Tuning) -> str:
    run_seconds = sum(trial.status.run_seconds for trial in tuning.trials)
    return pages.fill(
        "page.html",
        tuning=tuning,
        status=tuning.status,
        headline=_headline(tuning),
        run_seconds=run_seconds,
        payback=_payback(tuning.status, run_seconds),
        convergence=charts.convergence(tuning.trials, tuning.objective, tuning.status),
        trade_off=charts.time_against_cost(tuning.trials, tuning.status),
    )


def _headline(tuning: Tuning) -> str:
    status = tuning.status
    if status.verdict == Verdict.IMPROVED and status.gain:
        how = "cheaper" if tuning.objective == "cost" else "less time"
        return f"{status.gain.percent:.0f}% {how}, confirmed on fresh runs"
    headlines: dict[Verdict | None, str] = {
        Verdict.RESCUED: "It ran out of memory, and now it completes",
        Verdict.NO_IMPROVEMENT: "No gain was confirmed: keep the present settings",
        Verdict.UNCONFIRMED: "No verdict: the proof was not finished",
    }
    return headlines.get(status.verdict, "The tuning failed" if status.phase == "Failed" else "The tuning is not over")


def _payback(status: JobStatus, run_seconds: float) -> tuple[str, str] | None:
    """Returns when the tuning pays for itself, and an explanation. Only a confirmed result has them."""
    if status.verdict != Verdict.IMPROVED or not (status.baseline and status.best):
        return None
    if (saved := status.baseline.cost - status.best.cost) > 0:
        return f"{math.ceil(status.spent.cost / saved)} runs", f"Each saves {units.figure(saved)}"
    time_back = math.ceil(run_seconds / max(status.baseline.seconds - status.best.seconds, 1e-9))
    explanation = f"Each run costs {units.figure(-saved)} more. The time spent is won back in {time_back} runs"
    return "Never, in money", explanation
