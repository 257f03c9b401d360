"""An unproven step on a production run changes one setting, by at most half of its value."""

import math
import string
from collections.abc import Iterator

from sparktune.safety.change import Change, Violation
from sparktune.spark.catalogue import CATALOGUE, Setting

_LARGEST_SHARE = 0.5


def bounded(change: Change) -> Iterator[Violation]:
    if (start := change.evidence.step_from) is None:
        return
    moved = [key for key in start | change.settings if start.get(key) != change.settings.get(key)]
    moved = [key for key in moved if not _forced(change, key)]
    if len(moved) > 1:
        yield Violation(", ".join(moved), "a step on a production run changes one setting")
        return
    for key in moved:
        before, after = (_number(key, each.get(key) or change.app.value(key)) for each in (start, change.settings))
        if before is None or after is None or before <= 0:
            continue
        step = CATALOGUE[key].step if key in CATALOGUE else 1 if before >= 1 else 0.01
        # One more core or executor is the least that can be added, even to one.
        reach = max(_LARGEST_SHARE * before, step if after > before else 0)
        if abs(after - before) > reach + 1e-9:
            rounded, edge = (math.floor, before + reach) if after > before else (math.ceil, before - reach)
            reason = "a step on a production run changes a value by at most half"
            yield Violation(key, reason, rounded(round(edge / step, 6)) * step)


def _forced(change: Change, key: str) -> bool:
    """Tells whether the user's range leaves out the value in force, so that every step has to change it."""
    asked = change.range(key)
    value = _number(key, (change.evidence.step_from or {}).get(key) or change.app.value(key))
    return value is not None and not (asked.low or -math.inf) <= value <= (asked.high or math.inf)


def _number(key: str, value: str | None) -> float | None:
    """Returns None for a switch or a choice. A key outside the catalogue always has one unit, which is dropped."""
    setting = CATALOGUE.get(key) or Setting(key, "fraction")
    try:
        text = value if key in CATALOGUE else (value or "").rstrip(string.ascii_lowercase)
        return setting.read(text) if setting.numeric else None
    except ValueError:
        return None
