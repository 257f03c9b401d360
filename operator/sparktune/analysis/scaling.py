"""Estimates how long a run would take with another number of task slots."""


def seconds_at(seconds: float, slot_ratio: float, parallel_share: float = 1) -> float:
    """Applies Amdahl's law. Only `parallel_share` of the run gets faster with more slots, or slower with fewer."""
    return seconds * (1 - parallel_share + parallel_share / slot_ratio)
