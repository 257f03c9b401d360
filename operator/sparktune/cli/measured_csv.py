"""Reads measured runs from CSV: workload, size, cluster, seconds and failed, then a column for each setting."""

import csv
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sparktune.errors import Refusal
from sparktune.learning.measured import Measured
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.effects import measures
from sparktune.spark.sensitive import SENSITIVE_NAME
from sparktune.study.plan import digest

_REQUIRED = ("workload", "size", "cluster", "seconds", "failed")
_SPELLINGS = {name.lower(): name for name in (*_REQUIRED, *CATALOGUE)}
_FAILED = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def read_measured(path: Path) -> tuple[list[Measured], set[str]]:
    """The runs, and the columns that were left out of them."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, skipinitialspace=True, strict=True)
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except OSError as error:
        raise Refusal("Unreadable", f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Refusal("InvalidFile", f"{path} is not UTF-8: save it as CSV UTF-8") from None
    except csv.Error as error:
        raise Refusal("InvalidFile", f"line {reader.line_num} of {path} is not CSV: {error}") from None
    rows = [(line, row) for line, row in rows if any(row)]
    header = [_SPELLINGS.get(name.lower(), name) for name in rows[0][1]] if rows else []
    if missing := [name for name in _REQUIRED if name not in header]:
        raise Refusal("InvalidFile", f"the first line of {path} lacks {', '.join(missing)}, with commas between them")
    if repeated := [name for name, count in Counter(filter(None, header)).items() if count > 1]:
        raise Refusal("InvalidFile", f"{path} has two columns named {repeated[0]}")
    left_out: set[str] = set()
    return list(_runs(path, header, rows[1:], left_out)), left_out


def _runs(path: Path, header: list[str], rows: list[tuple[int, list[str]]], left_out: set[str]) -> Iterator[Measured]:
    seen: Counter[str] = Counter()
    for line, row in rows:
        try:
            if any(row[len(header) :]) or any(header[len(row) :]):
                raise ValueError(f"it has {len(row)} values for {len(header)} columns")
            cells = dict(zip(header, row, strict=False))
            workload, size, cluster, seconds, failed = (cells.pop(name) for name in _REQUIRED)
            workload = workload.lower()  # as the name of any job in a cluster is
            given = {key: _lowered(value) for key, value in cells.items() if key and value}
            settings = {key: value for key, value in given.items() if _is_setting(key, value)}
            if not workload or not settings:
                raise ValueError("it needs a workload and at least one setting")
            if failed.lower() not in _FAILED:
                raise ValueError("failed must be true or false")
            outcome = _seconds(seconds), _FAILED[failed.lower()]
        except ValueError as error:
            raise Refusal("InvalidFile", f"line {line} of {path}: {error}") from None
        left_out |= given.keys() - settings.keys()
        # By content, so that importing a file twice, or a longer version of it, repeats no run.
        content = digest([workload, size, cluster, measures(settings), outcome], 16)
        seen[content] += 1
        yield Measured((workload, size, cluster), settings, *outcome, uid=f"{content}-{seen[content]}")


def _lowered(value: str) -> str:
    """Spreadsheets write TRUE."""
    return value.lower() if value.lower() in ("true", "false") else value


def _is_setting(key: str, value: str) -> bool:
    """Free text may hold a secret, and a model must not."""
    if setting := CATALOGUE.get(key):
        if setting.kind == "choice":
            return value in setting.choices or value.isalnum()
        try:
            setting.read(value)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
        return True
    return (
        "." in key and not key.startswith("load.") and not SENSITIVE_NAME.search(key) and key in measures({key: value})
    )


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise ValueError("seconds must be a number above zero, such as 93.5")
