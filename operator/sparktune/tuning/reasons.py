"""Why a result changes each setting that it does."""

from sparktune.api.status import Change
from sparktune.spark.catalogue import Settings
from sparktune.tuning.study import Study


def changes(study: Study, settings: Settings) -> list[Change]:
    before = study.plan.in_force({})
    return [
        Change(key=key, before=before.get(key, ""), after=value, reason=_reason(study, settings, key))
        for key, value in settings.items()
    ]


def _reason(study: Study, settings: Settings, key: str) -> str:
    """Returns the reason that was last given for this value, up to the trial that found these settings."""
    found = next(trial for trial in study.searched if trial.settings == settings)
    for trial in reversed([*study.before(found).searched, found]):
        if trial.settings.get(key) == settings[key] and key in trial.spec.reasons:
            return trial.spec.reasons[key]
    if key in study.plan.space and study.plan.space.parameters[key].forced:
        return "spec.parameters leaves out the job's own value."
    return f"One of the settings of trial {found.spec.number} ({found.spec.origin}). It was not tried alone."
