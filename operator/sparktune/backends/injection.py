"""Injects a choice of settings into a new run, with annotations that say what changed and how to undo it."""

import json
from contextlib import suppress
from typing import Any

from pydantic import Field

from sparktune.api.base import GROUP, Model
from sparktune.api.history import Choice, Purpose
from sparktune.backends.base import Backend
from sparktune.backends.registry import source_of_run
from sparktune.errors import UserError
from sparktune.spark.application import Application
from sparktune.spark.catalogue import PARALLELISM
from sparktune.spark.documents import Json, dig, merge
from sparktune.spark.edits import complete
from sparktune.spark.memory_metrics import metrics_settings

CHANGES_ANNOTATION = f"{GROUP}/changes"
RECORD_ANNOTATION = f"{GROUP}/injected"

_HEADINGS = {
    Purpose.OWN: "your own settings",
    Purpose.PROVEN: "settings that were confirmed",
    Purpose.STEP: "one careful step, not yet proven",
    Purpose.CONFIRMATION: "a promising step again, to confirm it",
    Purpose.DEADLINE: "a size that holds the deadline",
}


class _Record(Model):
    purpose: Purpose
    settings: dict[str, str]
    undo: dict[str, Any] = Field(default_factory=dict)
    """This merge patch holds only the user's values of what was tuned."""


def admission_patch(run: Json, source: Backend, choice: Choice, policy: str, measure: bool = False) -> list[Json]:
    """Returns a JSON patch. It replaces whole sections, so it holds whether or not they have been defaulted yet.

    With `measure`, it also makes Spark measure the run's memory.
    """
    own = source.application
    measuring = metrics_settings(own) if measure else {}
    if not (choice.settings or measuring):
        return []
    choice = choice if choice.settings else Choice()
    changed = choice.settings | complete(own, choice.settings) | measuring
    patch = source.conf_patch(dict(changed))
    reasons = dict.fromkeys(measuring, "It measures memory.") | dict.fromkeys(choice.settings, "") | choice.reasons
    lines = [f"SparkTuningPolicy {policy} gave this run {_HEADINGS[choice.purpose]}."] + [
        f"{key}: {_own_value(own, key)} -> {value}. {reasons.get(key, 'It moves with the sizes.')}".strip()
        for key, value in changed.items()
    ]
    record = {"purpose": choice.purpose, "settings": choice.settings, "undo": _inverse_patch(run["spec"], patch)}
    annotations = {CHANGES_ANNOTATION: "\n".join(lines), RECORD_ANNOTATION: json.dumps(record)}
    values = {f"/spec/{name}": merge(run["spec"].get(name), section) for name, section in patch.items()}
    values["/metadata/annotations"] = (run["metadata"].get("annotations") or {}) | annotations
    return [{"op": "add", "path": path, "value": value} for path, value in values.items()]


def as_submitted(run: Json) -> tuple[Backend, Choice]:
    """Returns the user's own job and the injected choice. If they have edited that choice, all of it is theirs."""
    source = source_of_run(run)
    if text := dig(run, "metadata", "annotations", RECORD_ANNOTATION):
        with suppress(ValueError, UserError):
            record = _Record.model_validate_json(text)
            own = source_of_run(run | {"spec": merge(source.spec, record.undo)})
            if record.settings.items() <= source.application.conf.items():
                return own, Choice(purpose=record.purpose, settings=record.settings)
    return source, Choice()


def _own_value(own: Application, key: str) -> str:
    return (own.conf.get(key) if key == PARALLELISM else own.value(key)) or "unset"


def _inverse_patch(before: Any, patch: Json) -> Json:
    return {
        key: _inverse_patch(dig(before, key), value) if isinstance(value, dict) else dig(before, key)
        for key, value in patch.items()
    }
