"""Reads sizes, times and quantities as Spark and Kubernetes read them."""

import math
import re
from decimal import Decimal
from functools import lru_cache

MIB = 2**20
SIZE_UNITS = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
TIME_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_QUANTITY_UNITS = {
    "": Decimal(1),
    "m": Decimal("0.001"),
    **{unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


def conf_text(value: object) -> str:
    """Returns a YAML scalar as the text that Spark would be given."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parsed(pattern: str, text: str, expected: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text.strip()):
        return match
    raise ValueError(f"expected {expected}")


@lru_cache(maxsize=4096)
def whole_number(text: str, suffix: str = "") -> int:
    return int(_parsed(rf"([-+]?\d+)(?:{suffix})?", text.lower(), "a whole number")[1])


@lru_cache(maxsize=4096)
def real_number(text: str) -> float:
    return float(_parsed(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text, "a number")[0])


@lru_cache(maxsize=4096)
def size_bytes(text: str, bare_unit: str) -> int:
    """Reads a Spark size. Every unit is binary, and a bare number is in the setting's own unit."""
    pattern = r"(-?\d+)(?:([kmgtp])(?:b|ib?)?|(b))?"
    match = _parsed(pattern, text.lower(), "a whole number with a unit, such as 512m or 2g")
    return int(match[1]) * SIZE_UNITS[match[2] or match[3] or bare_unit]


def size_mib(text: str) -> int:
    return size_bytes(text, "m") // MIB


def time_seconds(text: str, bare_unit: str) -> float:
    match = _parsed(r"(-?\d+)(us|ms|s|min|m|h|d)?", text.lower(), "a whole number with a unit, such as 500ms or 3s")
    return int(match[1]) * TIME_UNITS[match[2] or bare_unit]


@lru_cache(maxsize=4096)
def boolean(text: str) -> bool:
    return _parsed("true|false", text.lower(), "true or false")[0] == "true"


def quantity(value: object) -> float:
    """Reads a Kubernetes quantity, such as 200m or 4Gi."""
    pattern = r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)([mkMGTPE]|[KMGTPE]i)?"
    match = _parsed(pattern, str(value), "a Kubernetes quantity, such as 500m or 4Gi")
    return float(Decimal(match[1]) * _QUANTITY_UNITS[match[2] or ""])


def cpu_text(cores: float) -> str:
    millicores = math.ceil(round(cores * 1000, 6))
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def duration_seconds(text: str) -> float:
    """Reads a duration in a resource, such as 90s or 1h30m."""
    return sum(float(count) * TIME_UNITS[unit] for count, unit in re.findall(r"([\d.]+)([hms])", text))


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def milliseconds_text(milliseconds: float) -> str:
    return f"{milliseconds:.0f}ms" if milliseconds < 1000 else duration_text(milliseconds / 1000)


def size_text(size: float) -> str:
    """Returns a number of bytes for a person to read."""
    power = min(5, max(0, int(math.log2(max(1, size * 1.024)) // 10)))
    number = size / 1024**power
    return f"{number:.{1 if power and number < 9.95 else 0}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def count_text(count: float, noun: str = "") -> str:
    return f"{count:,.0f} {noun}{'s' * (bool(noun) and count != 1)}".strip()


def figure(value: float) -> str:
    """Formats a number with at least three significant digits and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}" if value else "0"
