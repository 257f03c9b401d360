"""Reads numbers as spreadsheets and data frames write them: 8.0, 93,5, 1.260,5 or 1 260."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

_NUMBER = {
    decimal: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group}'\u2019 \xa0\u202f]\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][-+]?\d{1,2})?"
    )
    for decimal, group in (".,", ",.")
}


def readings(text: str) -> dict[str, Decimal]:
    """Maps each decimal mark that fits the text to the number that results. It is empty if none fits."""
    return {
        mark: Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Returns the decimal marks that the texts prove. For example, 93,5 proves a decimal comma, and 1,260 does not."""
    return {mark for found in map(readings, texts) if len(found) == 1 for mark in found}


def plain(number: Decimal) -> str:
    return f"{number.normalize():f}"


@dataclass(frozen=True)
class NumberFormat:
    """Describes how one column writes its numbers."""

    mark: str | None
    """This is the decimal mark, or None if it is not known."""
    whole: bool = False

    @classmethod
    def of(cls, column: list[str], delimiter: str, file_marks: set[str], whole: bool) -> "NumberFormat":
        if marks := decimal_marks(column):
            return cls(marks.pop() if len(marks) == 1 else None, whole)
        used = {mark for text in column if readings(text) for mark in ".," if mark in text}
        if len(used) == 1:
            mark = used.pop()
            # If every value has the mark, as in 62.844, it is more likely a decimal mark than a thousands separator.
            throughout = not whole and all(mark in text for text in column) and (mark == "." or delimiter == ";")
            if file_marks == {mark} or (mark, delimiter) == (".", ",") or (throughout and not file_marks):
                return cls(mark, whole)
        return cls(None, whole)

    def read(self, text: str) -> Decimal | None:
        """Returns None if the text is not a number, and raises ValueError if it is an ambiguous one."""
        found = readings(text)
        values = set(found.values())
        if len(values) > 1 and self.mark:
            return found[self.mark]
        if self.whole:
            values = {value for value in values if value == int(value)} or values
        if len(values) > 1:
            low, high = map(plain, sorted(values))
            decimal = f"{text}0" if "." in low else low
            raise ValueError(f"{text} could be {low} or {high}: write {decimal} or {high}")
        return values.pop() if values else None
