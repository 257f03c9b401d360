"""Reads the KEY=VALUE of `plan --set` and of `analyze --predict`."""

import difflib
import re
from collections.abc import Mapping

from sparktune.errors import UserError
from sparktune.spark.catalogue import Setting


def read_assignment(option: str, assignment: str, known: Mapping[str, Setting]) -> tuple[Setting, float]:
    key, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UserError("InvalidSetting", f"{option} takes KEY=VALUE")
    if not (setting := known.get(key)):
        hint = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(key, known, 1))
        raise UserError("InvalidSetting", f"{key} cannot be tuned{hint}")
    try:
        number = setting.read(re.sub(r"^(-?\d+)\.0+(?=[a-zA-Z]*$)", r"\1", value))
    except ValueError as error:
        raise UserError("InvalidSetting", f"{option} {key}: {error}") from None
    low, high = setting.valid_range()
    if not low <= number <= high:
        raise UserError("InvalidSetting", f"{key} must be within {setting.write(low)} to {setting.write(high)}")
    return setting, number
