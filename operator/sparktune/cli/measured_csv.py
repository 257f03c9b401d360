"""Reads measured runs from CSV: workload, size, cluster, seconds and failed, then a column for each setting."""

import csv
import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sparktune.cli.spreadsheet_numbers import NumberFormat, decimal_marks, plain
from sparktune.errors import UserError
from sparktune.files import as_user_error
from sparktune.search.measured import Measured
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.documents import digest
from sparktune.spark.effects import features
from sparktune.spark.sensitive import SENSITIVE_NAME

_REQUIRED = ("workload", "size", "cluster", "seconds", "failed")
_SPELLINGS = {name.lower(): name for name in (*_REQUIRED, *CATALOGUE)}
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
# R, pandas, spreadsheets and databases write a missing value in these ways.
_MISSING = {"", "na", "nan", "n/a", "#n/a", "<na>", "null"}
_DELIMITERS = ",;\t"
_INTEGER_SETTINGS = {key for key, setting in CATALOGUE.items() if setting.kind in ("count", "size", "time")}

Row = tuple[int, dict[str, str]]
"""A row has its line number, and its cells by column name."""


def read_measured(path: Path) -> tuple[list[Measured], set[str]]:
    """Returns the runs, and the names of the columns that were ignored."""
    try:
        with as_user_error("Unreadable", f"read {path}"), path.open(encoding="utf-8-sig", newline="") as file:
            lines = [unicodedata.normalize("NFC", line) for line in file]
    except UnicodeDecodeError:
        raise UserError("InvalidFile", f"{path} is not UTF-8: save it as CSV UTF-8") from None
    start, delimiter, header = _header(path, lines)
    rows = list(_rows(path, lines, start, delimiter, header))
    left_out: set[str] = set()
    return list(_runs(path, rows, _formats(header, rows, delimiter), left_out)), left_out


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Returns the line number, delimiter and names of the first line that has all the required columns."""
    missing = list(_REQUIRED)
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
                missing = min(missing, [name for name in _REQUIRED if name not in names], key=len)
                if missing:
                    continue
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise UserError("InvalidFile", f"{path} has two columns named {repeated[0]}")
                return number, delimiter, names
    message = f"the header of {path} lacks {', '.join(missing)}, with commas, semicolons or tabs between names"
    raise UserError("InvalidFile", message)


def _names(row: list[str]) -> list[str]:
    return [_SPELLINGS.get(name.lower(), name) for name in map(str.strip, row)]


def _rows(path: Path, lines: list[str], start: int, delimiter: str, header: list[str]) -> Iterator[Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line, row = start + reader.line_num, [cell.strip() for cell in cells]
            if not any(row) or _names(row) == header:
                continue
            if any(row[len(header) :]) or any(header[len(row) :]):
                problem = f"it has {len(row)} values for {len(header)} columns"
                raise UserError("InvalidFile", f"line {line} of {path}: {problem}")
            yield line, {name: cell for name, cell in zip(header, row, strict=False) if name}
    except csv.Error as error:
        raise UserError("InvalidFile", f"line {start + reader.line_num} of {path} is not CSV: {error}") from None


def _formats(header: list[str], rows: list[Row], delimiter: str) -> dict[str, NumberFormat]:
    """Infers the number format of each column that may be kept."""
    names = [name for name in header if name in ("seconds", "size") or name in CATALOGUE or _may_be_setting(name)]
    columns = {name: [row[name] for _, row in rows if row[name].lower() not in _MISSING] for name in names}
    marks = decimal_marks(text for column in columns.values() for text in column)
    return {name: NumberFormat.of(columns[name], delimiter, marks, name in _INTEGER_SETTINGS) for name in names}


def _runs(path: Path, rows: list[Row], formats: dict[str, NumberFormat], left_out: set[str]) -> Iterator[Measured]:
    seen: Counter[str] = Counter()
    for line, cells in rows:
        try:
            workload, size, cluster, seconds, failed = (cells.pop(name) for name in _REQUIRED)
            workload = workload.lower()  # Job names in a cluster are lower case too.
            with suppress(ValueError):  # The size is only a label, so an ambiguous number may stay as it is.
                size = _canonical("size", size, formats["size"])
            given = {key: value for key, value in cells.items() if value.lower() not in _MISSING}
            values = {key: _canonical(key, given[key], formats[key]) for key in sorted(given) if key in formats}
            settings = {key: value for key, value in values.items() if _is_setting(key, value, given[key])}
            if not workload or not settings:
                raise ValueError("it needs a workload and at least one setting")
            if (has_failed := _boolean(failed)) is None:
                raise ValueError("failed must be true or false")
            outcome = _seconds(_canonical("seconds", seconds, formats["seconds"])), has_failed
        except ValueError as error:
            raise UserError("InvalidFile", f"line {line} of {path}: {error}") from None
        left_out |= given.keys() - settings.keys()
        # The UID comes from the content, so importing a file again, or a longer version of it, repeats no run.
        content = digest([workload, size, cluster, features(settings), outcome], 16)
        seen[content] += 1
        yield Measured((workload, size, cluster), settings, *outcome, uid=f"{content}-{seen[content]}")


def _boolean(text: str) -> bool | None:
    return _BOOLEANS.get(re.sub(r"[.,]0+$", "", text.lower()))


def _canonical(key: str, text: str, numbers: NumberFormat) -> str:
    """Rewrites a cell as Spark expects it: a spreadsheet's TRUE becomes true, and pandas' 8.0 becomes 8."""
    is_flag = key in CATALOGUE and CATALOGUE[key].kind == "flag"
    if (is_flag or text.lower() in ("true", "false")) and (flag := _boolean(text)) is not None:
        return str(flag).lower()
    if key.lower() not in _SPELLINGS and text.count(".") > 1:
        return text  # The dots of an IP address or a version are not thousands separators.
    digits = text.rstrip(string.ascii_letters)
    try:
        number = numbers.read(digits)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    return text if number is None else plain(number) + text.removeprefix(digits)


def _may_be_setting(key: str) -> bool:
    return "." in key and not key.startswith("load.") and not SENSITIVE_NAME.search(key)


def _is_setting(key: str, value: str, written: str) -> bool:
    """Rejects free text, because it may hold a secret and models are shared."""
    if setting := CATALOGUE.get(key):
        if setting.kind == "choice":
            return value in setting.choices or value.isalnum()
        try:
            setting.read(value)
        except ValueError as error:
            raise ValueError(f"{key} is {written}: {error}") from None
        return True
    return key in features({key: value})


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    raise ValueError("seconds must be a number above zero, such as 93.5")
