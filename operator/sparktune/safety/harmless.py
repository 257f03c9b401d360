"""Recognises values that cannot be secrets, and so may be printed. A value that is in doubt counts as a secret."""

import re
from contextlib import suppress

from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.sensitive import SENSITIVE_NAME

PACKAGE = re.compile(r"(?<![\w.-])[a-z][\w-]*(?:\.[\w-]+)+:[\w.-]+:\d+\.[\w.-]+")
"""This matches a Maven coordinate."""

# This matches more than SENSITIVE_NAME does, since a wrong guess here only hides a harmless value.
_SECRET_NAME = re.compile(
    rf"{SENSITIVE_NAME.pattern}|(?<!by)pass|pw|psw|cred|otp|cvv|salt|key$|(?<![a-z])pin|pin$|^-[pwka]$", re.I
)
_FLAG = re.compile(r"-[A-Za-z]|--|--[a-z]{1,20}\d{0,4}(?:[A-Z][a-z]{2,20}|[-_.][a-z]{1,20}\d{0,2}[a-z]?)*")
_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:?\d\d)?"
_DATE = rf"(?:19|20)\d\d[-/](?:0\d|1[0-2])(?:[-/][0-3]\d(?:[T ]{_TIME})?)?"
_UNIT = r"(?:[kmgt]i?b?|b|[mu]?s|min|h|d)"
# A bare number of four digits or more could be a PIN.
_SCALAR = re.compile(rf"|true|false|{_DATE}|{_TIME}|-?\d{{1,3}}(?:\.\d{{1,3}})?|\d{{1,4}}{_UNIT}", re.I)
_NUMBER = re.compile(rf"-?\d+(?:\.\d+)?{_UNIT}?", re.I)
_LOCATION = re.compile(r"(?:(?:jdbc:)?[a-z][a-z0-9]*://[\w.-]*(?::\d{1,5})?|file:|\.{1,2}(?=/))?(?:/[\w.=*/-]*)?")
_PATH_KEY = re.compile(r"(?<![^/])([^/=]*)=")  # This matches "day" in /orders/day=3.
_WORD = re.compile(r"[a-z]{1,20}\d{0,4}[a-z]?|\d{1,8}|[a-z]{0,20}(?:[A-Z][a-z]{2,20})+\d{0,2}|[A-Z]{1,8}\d?")
_CLASS = re.compile(r"(?:[a-z][a-z0-9]*\.){2,}[A-Z][A-Za-z0-9]*")
_SPARK_KEY = re.compile(
    r"spark\.(?:sql(?!\.catalog)|shuffle|memory|executor|driver|task|stage|scheduler|dynamicAllocation|network|rpc|io"
    r"|kubernetes|storage|broadcast|reducer|kryoserializer|speculation|locality|eventLog|ui|python|files|default)\."
)
_KEY_OF_A_NAME = re.compile(r"\.(?:image|pullPolicy|namespace|serviceAccountName|codec|mode|timeZone)$")


def suggests_secret(name: str) -> bool:
    """Tells whether the name of a flag, a variable or a key suggests that its value is a secret."""
    return bool(_SECRET_NAME.search(name))


def is_flag(word: str) -> bool:
    return bool(_FLAG.fullmatch(word))


def is_opaque(text: str) -> bool:
    """Tells whether some part looks like a random token, and not like a word or a number."""
    return not all(_WORD.fullmatch(part) for part in re.findall(r"[^\W_]+", text))


def is_harmless(value: str, name: str = "") -> bool:
    return not suggests_secret(name) and all(map(_is_harmless_item, value.split(",")))


def _is_harmless_item(item: str) -> bool:
    if _LOCATION.fullmatch(item) and not is_opaque(item) and not any(map(suggests_secret, _PATH_KEY.findall(item))):
        return True
    return any(pattern.fullmatch(item) for pattern in (_SCALAR, _CLASS, PACKAGE))


def is_tunable(key: str, value: str) -> bool:
    """Tells whether this is a valid value of a tunable setting, which a tuning's result may print anyway."""
    with suppress(KeyError, ValueError):
        CATALOGUE[key].read(value)
        return True
    return False


def is_harmless_setting(key: str, value: str) -> bool:
    """Under Spark's own keys, a number of any length is a quantity, and some words are known to be names."""
    if is_tunable(key, value) or is_harmless(value, key):
        return True
    if suggests_secret(key) or not _SPARK_KEY.match(key):
        return False
    return bool(_NUMBER.fullmatch(value) or (_KEY_OF_A_NAME.search(key) and re.fullmatch(r"[\w.:/-]+", value)))
