"""Why a result changes each setting that it does."""

from sparktune.analysis.stored_profile import profile_of
from sparktune.api.status import Change
from sparktune.search.proposals import Proposals
from sparktune.spark.catalogue import Settings
from sparktune.spark.units import count_text
from sparktune.tuning.study import Study

_NO_PROFILE = (
    "Its stages were not seen, so it was searched and not diagnosed, which takes more runs. "
    "Let the operator reach the driver's UI, or list the job's event logs in the chart value eventLogs.locations."
)


def changes(study: Study, settings: Settings) -> list[Change]:
    searched, own = study.plan.in_force({}), study.plan.baseline
    return [
        Change(
            key=key, before=searched.get(key) or own.value(key) or "", after=value, reason=_reason(study, settings, key)
        )
        for key, value in settings.items()
    ]


def remarks(study: Study, settings: Settings) -> list[str]:
    """Returns what a user should know beside a finished tuning's `settings`, which may be the job's own."""
    found = next((trial for trial in study.searched if trial.settings == settings and trial.status.measured), None)
    run, notes = found if settings else study.baseline, []
    if not (run and study.baseline):
        return []
    before, after = (each.status.metrics and each.status.metrics.output_files for each in (study.baseline, run))
    if settings and before and after:
        same = "as the baseline does" if before == after else f"where the baseline writes {count_text(before)}"
        notes.append(f"With these settings the job writes {count_text(after, 'output file')}, {same}.")
    if not (profile := profile_of(run.status)):
        return [*notes, _NO_PROFILE]
    findings = Proposals(study.request(), run.settings, profile).findings
    return notes + [each.finding.message for each in findings if not (each.finding.change or each.covered)]


def _reason(study: Study, settings: Settings, key: str) -> str:
    """Returns the reason that was last given for this value, up to the trial that found these settings."""
    found = next(trial for trial in study.searched if trial.settings == settings)
    for trial in reversed([*study.before(found).searched, found]):
        if trial.settings.get(key) == settings[key] and key in trial.spec.reasons:
            return trial.spec.reasons[key]
    if key in study.plan.space and study.plan.space.parameters[key].forced:
        return "spec.parameters leaves out the job's own value."
    return f"One of the settings of trial {found.spec.number} ({found.spec.origin}). It was not tried alone."
