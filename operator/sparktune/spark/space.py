"""The search space is the one place that converts between Spark settings and unit vectors."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparktune.spark.catalogue import Setting, Settings
from sparktune.spark.units import SIZE_UNITS

Vector = NDArray[np.float64]
Numbers = dict[str, float]


def scaled(numbers: Numbers, factor: float, *keys: str) -> Numbers:
    """Returns new values for those of `keys` that are searched."""
    return {key: numbers[key] * factor for key in keys if key in numbers}


@dataclass(frozen=True)
class Parameter:
    """This is a setting with its range for one job. Numbers are in the setting's unit."""

    setting: Setting
    low: float
    high: float
    baseline: float

    @property
    def key(self) -> str:
        return self.setting.key

    @property
    def forced(self) -> bool:
        """Its range leaves out the baseline's value, so every step changes it."""
        return not self.low <= self.baseline <= self.high

    @property
    def baseline_text(self) -> str:
        """A size such as 256k is less than one of its setting's unit, and must not be rounded to nothing."""
        setting = self.setting
        if setting.kind == "size" and self.baseline % 1:
            return f"{round(self.baseline * SIZE_UNITS[setting.unit])}b"
        return setting.write(self.baseline)

    def allows(self, value: str) -> bool:
        setting = self.setting
        return self.low <= setting.read(value) <= self.high if setting.numeric else value in setting.choices

    def reaching(self, value: str) -> "Parameter":
        if not self.setting.numeric and value not in self.setting.choices:
            return self
        number = self.setting.read(value)
        return replace(self, low=min(self.low, number), high=max(self.high, number))

    def snap(self, number: float) -> float:
        """Returns the nearest value that may be tried, which is on the setting's grid or is the baseline's own."""
        step = self.setting.step
        on_grid = min(max(round(round(number / step) * step, 6), self.low), self.high)
        return self.baseline if not self.forced and abs(number - self.baseline) <= abs(number - on_grid) else on_grid

    def encode(self, number: float) -> float:
        start, end = self._span
        return (self._warp(min(max(number, self.low), self.high)) - start) / (end - start)

    def decode(self, unit: float) -> float:
        start, end = self._span
        warped = start + unit * (end - start)
        return self.snap(math.exp(warped) if self._logarithmic else warped)

    @property
    def _logarithmic(self) -> bool:
        return self.setting.numeric and self.setting.scale == "log" and self.low > self.setting.step / 2

    def _warp(self, number: float) -> float:
        return math.log(number) if self._logarithmic else number

    @property
    def _span(self) -> tuple[float, float]:
        # Half a step beyond each end gives the end values the same odds as their neighbours.
        half = self.setting.step / 2
        return self._warp(self.low - half), self._warp(self.high + half)


class Space:
    """Settings here are changes: a key that is absent has the baseline's value."""

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.parameters = {parameter.key: parameter for parameter in parameters}

    def __len__(self) -> int:
        return len(self.parameters)

    def __contains__(self, key: str) -> bool:
        return key in self.parameters

    def numbers(self, settings: Settings) -> Numbers:
        return {key: parameter.baseline for key, parameter in self.parameters.items()} | self.given(settings)

    def given(self, settings: Settings) -> Numbers:
        """Returns the numbers of those of `settings` that are searched."""
        return {key: self.parameters[key].setting.read(value) for key, value in settings.items() if key in self}

    def settings(self, numbers: Numbers) -> Settings:
        """Returns the changes that `numbers` make, each snapped into its range."""
        snapped = {key: p.snap(numbers.get(key, p.baseline)) for key, p in self.parameters.items()}
        return {key: p.setting.write(snapped[key]) for key, p in self.parameters.items() if snapped[key] != p.baseline}

    def encode(self, settings: Settings) -> Vector:
        return np.array([self.parameters[key].encode(number) for key, number in self.numbers(settings).items()])

    def decode(self, vector: Vector) -> Settings:
        pairs = zip(self.parameters.values(), vector.tolist(), strict=True)
        return self.settings({parameter.key: parameter.decode(unit) for parameter, unit in pairs})
