"""Chooses the few runs of a history that keep their profiles, since a history is one object of limited size."""

from dataclasses import replace

from sparktune.analysis.stored_profile import profile_of
from sparktune.api.history import HistorySpec, ProductionRun
from sparktune.policy.config import CONFIG, WEEK
from sparktune.spark.catalogue import Settings
from sparktune.spark.profile import RunProfile

_RECORDS_A_UNIT_OF_WORK = 10**6


def prune(history: HistorySpec) -> None:
    """Keeps the heaviest recent run, the latest of the user's own settings, and the latest of other settings."""
    runs = _profiled(history)
    own = [run for run in runs if not run.settings]
    latest_of_each = {frozenset(run.settings.items()): run for run in runs}.values()
    varied = sorted(latest_of_each, key=lambda run: -run.number)
    wanted = [*_heaviest(history, runs), *own[-1:], *varied[: CONFIG.kept_profiles - 2], *runs[::-1]]
    kept = list(dict.fromkeys(run.number for run in wanted))[: CONFIG.kept_profiles]
    for run in history.runs:
        if run.status.outcome and run.status.metrics and run.number not in kept:
            run.status.metrics = run.status.metrics.model_copy(update={"profile": None})


def profiles(history: HistorySpec) -> list[tuple[Settings, RunProfile]]:
    """Returns each profile with the settings that its run had. The heaviest recent run comes last."""
    runs = _profiled(history)
    heaviest = _heaviest(history, runs)
    return with_profiles([run for run in runs if run not in heaviest] + heaviest)


def with_profiles(runs: list[ProductionRun]) -> list[tuple[Settings, RunProfile]]:
    return [(run.settings, _with_work(profile, run)) for run in runs if (profile := profile_of(run.status))]


def _profiled(history: HistorySpec) -> list[ProductionRun]:
    return [run for run in history.current_runs if not run.failed and profile_of(run.status)]


def _heaviest(history: HistorySpec, runs: list[ProductionRun]) -> list[ProductionRun]:
    recent = [run for run in runs if run.number >= history.seen - 2 * WEEK and run.code == history.progress.code]
    knows_work = len({run.work_kind for run in recent}) == 1

    def weight(run: ProductionRun) -> float:
        return (knows_work and run.work) or (run.status.metrics.task_seconds if run.status.metrics else 0)

    return sorted(recent, key=weight)[-1:]


def _with_work(profile: RunProfile, run: ProductionRun) -> RunProfile:
    """The model tells a heavy run from a slow one by its input. If Spark counted none, the annotation stands in."""
    metrics = profile.total.metrics
    if metrics.input_records or metrics.input_bytes or not run.work:
        return profile
    counted = metrics._replace(input_records=round(run.work * _RECORDS_A_UNIT_OF_WORK))
    return replace(profile, total=replace(profile.total, metrics=counted))
