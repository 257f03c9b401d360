"""Describes what a run's executor metrics say of its memory. Sizes are in bytes, and 0 means that it is not known."""

from dataclasses import dataclass
from typing import NamedTuple


class StageHeap(NamedTuple):
    """Describes how the executors' heaps filled and emptied while a stage ran. Every size includes garbage."""

    stage: int | None
    """None stands for the earliest stages of a run that has too many to list."""
    peak: float
    trough: float
    """This is the most that was in use just after a collection or, where no sample shows that, around it."""
    rise: float
    """This is the most that one heap grew from the end of one task to the end of the next."""
    growth: float
    """This is the sum of all those rises."""


class Processes(NamedTuple):
    """Holds the peaks of a JVM and its child processes outside the heap. They need Spark's process tree metrics."""

    jvm_least: float = 0
    """The JVM's code, classes and direct buffers took this much."""
    jvm_most: float = 0
    """This is its resident memory less its peak heap so far. That still includes some free heap."""
    workers: float = 0
    """This is the resident memory of Python and of any other child process."""
    python_address_space: float = 0


@dataclass(frozen=True)
class MemoryUse:
    peak_heap: float = 0
    """This is the most heap in use on one executor, garbage included."""
    peak_off_heap: float = 0
    peak_storage: float = 0
    """Cached blocks and broadcasts took at most this much of one executor's heap."""
    peak_pools: float = 0
    """Storage and execution memory together took at most this much of one executor's heap."""
    full_collections: int = 0
    """One executor collected its whole heap this many times."""
    young_collections: int = 0
    stages: tuple[StageHeap, ...] = ()
    executor: Processes = Processes()  # noqa: RUF009
    driver: Processes = Processes()  # noqa: RUF009
    driver_peak_heap: float = 0
    """Spark samples the driver only at heartbeats, and logs only the samples from while a stage ran."""
