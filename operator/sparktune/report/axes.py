"""Places values on the axes of a plot, which a page draws as SVG."""

import math

LEFT, RIGHT, TOP, BOTTOM = 68, 440, 12, 232


class Axis:
    """An axis starts at zero, so that a small gain looks small."""

    def __init__(self, label: str, most: float, start: float, end: float, least_step: float = 0) -> None:
        power = 10 ** math.floor(math.log10(max(most, 1e-9) / 5))
        step = max(least_step, next(each * power for each in (1, 2, 5, 10) if 5 * each * power >= most))
        count = max(1, math.ceil(most / step))
        self.label, self._start, self._scale = label, start, (end - start) / (count * step)
        self.ticks = [(self.place(step * number), _plain(step * number)) for number in range(count + 1)]

    def place(self, value: float) -> float:
        return round(self._start + value * self._scale, 1)


def time_unit(longest_seconds: float) -> tuple[str, int]:
    return (
        ("Seconds", 1) if longest_seconds < 300 else ("Minutes", 60) if longest_seconds < 4 * 3600 else ("Hours", 3600)
    )


def _plain(value: float) -> str:
    return f"{value:,.9f}".rstrip("0").rstrip(".")
