"""Describes what a run's executor metrics say of its memory. Sizes are in bytes, and 0 means that it is not known."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MemoryUse:
    peak_heap: float = 0
    """This is the most heap in use on one executor, garbage included."""
    peak_off_heap: float = 0
