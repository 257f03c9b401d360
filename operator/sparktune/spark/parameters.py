"""Decides which settings to search for one application, and over what ranges."""

import difflib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sparktune.errors import UserError
from sparktune.spark import catalogue as keys
from sparktune.spark.application import Application
from sparktune.spark.catalogue import CATALOGUE, INITIAL_PARTITIONS, SHUFFLE_PARTITIONS, Setting, Settings
from sparktune.spark.footprint import off_heap_mib
from sparktune.spark.sensitive import SENSITIVE_NAME
from sparktune.spark.space import Parameter, Space


@dataclass(frozen=True)
class ParameterOverride:
    """This is what the user's `parameters` says about one setting."""

    low: object = None
    high: object = None
    pinned: bool = False


CONDITIONS: dict[str, Callable[[Application], bool]] = {
    "local": lambda app: bool(app.local_threads),
    "cluster": lambda app: not app.local_threads,
    "dynamicAllocation": lambda app: app.dynamic,
    "fixedAllocation": lambda app: not app.dynamic,
    "executorOverheadFixed": lambda app: "spark.executor.memoryOverhead" in app.conf,
    "executorOverheadByFactor": lambda app: "spark.executor.memoryOverhead" not in app.conf,
    "driverOverheadFixed": lambda app: "spark.driver.memoryOverhead" in app.conf,
    "driverOverheadByFactor": lambda app: "spark.driver.memoryOverhead" not in app.conf,
    "noOffHeap": lambda app: not off_heap_mib(app),
    "initialPartitions": lambda app: app.shuffle_partitions_key == INITIAL_PARTITIONS,
    "noInitialPartitions": lambda app: app.shuffle_partitions_key == SHUFFLE_PARTITIONS,
    "ownJavaOptions": lambda app: app.has_java_options,
}
"""Under these conditions a setting has no effect, or is not ours to change, whatever else is tuned."""

DEPENDS_ON = {
    "notAdaptive": ("spark.sql.adaptive.enabled", "true"),
    "notLz4": ("spark.io.compression.codec", "lz4"),
    "notKryo": ("spark.serializer", "org.apache.spark.serializer.kryoserializer"),
}
"""Under these, a setting has an effect only while another one, which may be tuned too, has the given value."""

# Outside the catalogue, these may change results, repeat side effects or resize pods unseen.
_NEVER_ADDED = re.compile(
    r"^spark\.(sql|kubernetes|dynamicAllocation|speculation|task|memory|network|authenticate|ssl)\b"
    r"|^spark\.(driver|executor)\.(.*[mM]emory|resource|heartbeat)|(?i:ignore|commit|legacy|encrypt|validate)"
)


def without_inert(app: Application, settings: Settings) -> Settings:
    """Drops changes that the other settings leave without effect, so that no run repeats another."""

    def acts(key: str) -> bool:
        needs = [DEPENDS_ON[name] for name in CATALOGUE[key].inert if name in DEPENDS_ON]
        return all(settings.get(other, app.value(other) or "").lower() == value for other, value in needs)

    return {key: value for key, value in settings.items() if key not in CATALOGUE or acts(key)}


def build_space(app: Application, overrides: Mapping[str, ParameterOverride]) -> tuple[Space, list[str]]:
    """Returns the space, and notes on what was left out that the user might have expected in it."""
    settings = [s for s in CATALOGUE.values() if not s.optional or s.key in overrides]
    unknown = {key: override for key, override in overrides.items() if key not in CATALOGUE}
    settings += [_custom(app, key, override) for key, override in unknown.items() if _wanted(app, key, override)]
    pinned, notes = _pinned_sizes(app)
    parameters = []
    for setting in settings:
        override = overrides.get(setting.key)
        if setting.key in pinned or (override and override.pinned):
            continue
        if inert := [name for name in setting.inert if name in CONDITIONS and CONDITIONS[name](app)]:
            if override:
                notes.append(f"{setting.key} is not searched: it has no effect here ({inert[0]}).")
        elif parameter := _parameter(app, setting, override or ParameterOverride()):
            parameters.append(parameter)
        else:
            notes.append(f"{setting.key} is left as the job sets it, which is outside what sparktune searches.")
    if app.has_java_options:
        notes.append("The garbage collector is left alone, since the job sets its own Java options.")
    if app.shuffle_partitions_key == INITIAL_PARTITIONS:
        notes.append(f"{INITIAL_PARTITIONS} is searched in place of {SHUFFLE_PARTITIONS}, which it overrides.")
    return Space(parameters), notes


def _pinned_sizes(app: Application) -> tuple[frozenset[str], list[str]]:
    if app.local_threads:
        return frozenset(), []
    if app.gang_scheduled:
        return keys.SIZING, ["Pod sizes and counts are pinned, since the job's gang-scheduling settings repeat them."]
    if app.requests_gpus or any(re.match(r"spark\.(driver|executor|task)\.resource\.", key) for key in app.conf):
        note = "Executor cores and counts are pinned, since limits and cost do not count GPUs."
        return frozenset({*keys.EXECUTORS, keys.EXECUTOR_CORES}), [note]
    return frozenset(), []


def _wanted(app: Application, key: str, override: ParameterOverride) -> bool:
    """Tells whether a key outside the catalogue is to be searched, and raises a UserError if it cannot be."""
    if key not in app.conf and (close := difflib.get_close_matches(key, [*CATALOGUE, *app.conf], 1, 0.85)):
        raise UserError("InvalidParameter", f"{key} is not a known setting; did you mean {close[0]}?")
    if override.pinned:
        return False
    if _NEVER_ADDED.search(key) or SENSITIVE_NAME.search(key):
        raise UserError("InvalidParameter", f"{key} cannot be tuned: it could change results, safety or pod sizes")
    if key not in app.conf:
        advice = "to tune it, give it its current value in the job's sparkConf"
        raise UserError("InvalidParameter", f"{key} is not in the catalogue; {advice}")
    return True


def _custom(app: Application, key: str, override: ParameterOverride) -> Setting:
    """Describes a setting outside the catalogue. Its kind follows from the job's own value."""
    value = app.conf[key].strip().lower()
    if value in ("true", "false"):
        return Setting(key, "flag")
    number = re.fullmatch(r"\d+(\.\d+)?([a-z]*)", value)
    if not number or (number[1] and number[2]):
        raise UserError("InvalidParameter", f"{key} cannot be tuned: only numbers and booleans can be added")
    if override.low is None or override.high is None:
        raise UserError("InvalidParameter", f"{key} is not in the catalogue, so it needs both min and max")
    if number[1] or "." in f"{override.low}{override.high}":
        return Setting(key, "fraction", step=0.01, scale="linear")
    if suffix := number[2]:
        # "m" is minutes or mebibytes, so the ends must be written in the value's own unit.
        if not all(re.fullmatch(rf"\d+{suffix}", str(end).lower()) for end in (override.low, override.high)):
            raise UserError("InvalidParameter", f"give min and max of {key} in '{suffix}', as the job does")
        return Setting(key, "count", unit=suffix)
    return Setting(key, "count")


def _parameter(app: Application, setting: Setting, override: ParameterOverride) -> Parameter | None:
    try:
        baseline = setting.read(app.value(setting.key))
    except ValueError:
        if setting.kind != "choice":
            app.read(setting.key, setting.read, 0.0)  # This raises a UserError if the job's own value is invalid.
        return None
    floor, ceiling = setting.valid_range()
    if setting.key == keys.EXECUTOR_CORES:
        floor = math.ceil(app.read(keys.TASK_CPUS, float, 1.0))
    if override.low is None and override.high is None and baseline <= 0 < floor:
        return None  # The user switched it off on purpose, as with a broadcast threshold of -1.
    low, high = _usual_range(setting, baseline)
    if setting.key == keys.MAX_EXECUTORS:
        low = max(low, min(baseline, app.count("spark.dynamicAllocation.minExecutors", 0)))
    low, high = max(low, floor), min(high, ceiling)
    if baseline > 0 or floor <= 0:
        low, high = min(low, baseline), max(high, baseline)
    asked_low, asked_high = (_bound(setting, end, floor, ceiling) for end in (override.low, override.high))
    if asked_low is not None and asked_high is not None and asked_low > asked_high:
        raise UserError("InvalidParameter", f"min of {setting.key} is above its max")
    if asked_low is not None:
        low, high = asked_low, max(high, asked_low)
    if asked_high is not None:
        low, high = min(low, asked_high), asked_high
    return Parameter(setting, low, high, baseline)


def _usual_range(setting: Setting, baseline: float) -> tuple[float, float]:
    if setting.around:
        low, high = (baseline * factor / setting.step for factor in setting.around)
        return max(1, math.floor(low)) * setting.step, math.ceil(high) * setting.step
    if setting.range:
        return setting.read(setting.range[0]), setting.read(setting.range[1])
    return (baseline, baseline) if setting.numeric else setting.valid_range()


def _bound(setting: Setting, end: object, floor: float, ceiling: float) -> float | None:
    if end is None:
        return None
    if not setting.numeric:
        raise UserError("InvalidParameter", f"{setting.key} is not a number, so it takes no min or max")
    try:
        number = setting.read(end)
    except ValueError as error:
        raise UserError("InvalidParameter", f"min or max of {setting.key} is invalid: {error}") from None
    if not floor <= number <= ceiling:
        allowed = f"{setting.write(floor)} to {setting.write(ceiling)}"
        raise UserError("InvalidParameter", f"min and max of {setting.key} must be within {allowed}")
    return number
