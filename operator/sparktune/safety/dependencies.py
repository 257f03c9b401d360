"""Keeps the settings that a job depends on for its code, its libraries, its JVM options or a growing input."""

import re
from collections.abc import Iterator

from sparktune.safety.change import Change, Violation
from sparktune.spark.application import ROLES, Application
from sparktune.spark.catalogue import ADAPTIVE, CATALOGUE, COALESCE, CODEC, SERIALIZER, SIZING, SKEW_JOIN
from sparktune.spark.footprint import initial_heap_mib

_NEEDS_KRYO = re.compile(r"hudi|hoodie|sedona|geomesa|geotrellis|celeborn|uniffle", re.I)
_NATIVE_ENGINES = re.compile(r"gluten|comet|auron|blaze|rapids|com\.nvidia\.spark", re.I)
PROTECTIONS = (
    ADAPTIVE,
    SKEW_JOIN,
    COALESCE,
    "spark.shuffle.compress",
    "spark.shuffle.spill.compress",
    "spark.broadcast.compress",
    "spark.rdd.compress",
    "spark.sql.inMemoryColumnarStorage.compressed",
)


def serializer(change: Change) -> Iterator[Violation]:
    if not change.sets(SERIALIZER):
        return
    if (library := _uses(change.app, _NEEDS_KRYO)) and "Kryo" not in change.settings[SERIALIZER]:
        yield Violation(SERIALIZER, f"{library} needs Kryo", lasting=True)
    elif not change.names(SERIALIZER) and (SERIALIZER in change.app.conf or library):
        yield Violation(SERIALIZER, "the job may depend on the serializer that it has", lasting=True)
    elif "Kryo" in change.settings[SERIALIZER] and change.app.flag("spark.kryo.registrationRequired"):
        yield Violation(SERIALIZER, "Kryo would refuse every class that the job has not registered", lasting=True)


def codec(change: Change) -> Iterator[Violation]:
    if not (change.sets(CODEC) and (engine := _uses(change.app, _NATIVE_ENGINES))):
        return
    if change.settings[CODEC] == "snappy" or not change.names(CODEC):
        yield Violation(CODEC, f"a native engine ({engine}) has only some of Spark's codecs", lasting=True)


def initial_heap(change: Change) -> Iterator[Violation]:
    for role in ROLES:
        if not change.lowers(key := f"spark.{role}.memory"):
            continue
        least = initial_heap_mib(change.app, role)
        if change.after(key) < least:
            reason = f"the {role}'s Java options start its heap at {least:.0f} MiB, and no JVM starts with less"
            step = CATALOGUE[key].step
            yield Violation(key, reason, min(-(-least // step) * step, change.before(key)), lasting=True)


def started_driver(change: Change) -> Iterator[Violation]:
    for key in change.settings if change.app.driver_started else ():
        if key in SIZING and key.startswith("spark.driver.") and change.sets(key):
            yield Violation(
                key, "spark-submit has made the driver's pod before any setting can be changed", lasting=True
            )


def protections(change: Change) -> Iterator[Violation]:
    """Adaptive execution and compression cost a little on a small input, and save the job when it grows."""
    reason = "what protects a job as its input grows stays on, unless parameters names it"
    for key in PROTECTIONS:
        if change.lowers(key) and not change.names(key):
            yield Violation(key, reason, lasting=True)


def _uses(app: Application, libraries: re.Pattern[str]) -> str | None:
    """Returns the first of `libraries` that the job shows a sign of."""
    classes = [value for key, value in app.conf.items() if key.startswith(("spark.sql.catalog.", "spark.kryo."))]
    signs = [*app.libraries, *app.conf, *classes, app.main_file, app.main_class, app.image]
    match = libraries.search(" ".join(map(str, signs)))
    return match[0].capitalize() if match else None
