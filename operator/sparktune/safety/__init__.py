"""Decides whether a change of settings may run. Trials, policies, the webhook and `apply` all call `check`."""

from sparktune.safety import dependencies, memory, partitions, steps
from sparktune.safety.change import Change, Evidence, Range, Violation
from sparktune.spark.application import Application
from sparktune.spark.catalogue import Settings

__all__ = ["Evidence", "Range", "Violation", "check"]

_RULES = (
    dependencies.serializer,
    dependencies.codec,
    dependencies.initial_heap,
    dependencies.started_driver,
    dependencies.protections,
    memory.heap,
    memory.off_heap,
    memory.driver_heap,
    memory.overhead,
    memory.python,
    memory.task_cpus,
    memory.collector,
    memory.fraction,
    memory.broadcast_threshold,
    partitions.unset_parallelism,
    partitions.room_to_grow,
    partitions.larger_tasks,
    steps.bounded,
)


def check(application: Application, change: Settings, evidence: Evidence) -> list[Violation]:
    """Returns the reasons why `change` may not be made to the user's `application`. A safe change has none."""
    proposed = Change(application, change, evidence)
    return [violation for rule in _RULES for violation in rule(proposed)] if change else []
