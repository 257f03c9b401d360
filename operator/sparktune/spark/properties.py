"""Settings in the format of spark-defaults.conf."""

import re

from sparktune.spark.catalogue import Settings

_ENDS_A_KEY = r"[\s=:#!]"
_LOST_AT_START = r"^[ =:]"


def properties_text(conf: Settings) -> str:
    """Escaped as Java's Properties reads it, so that no value can start a new line or key."""
    return "".join(
        f"{_escaped(key, _ENDS_A_KEY)} {_escaped(value, _LOST_AT_START)}\n" for key, value in sorted(conf.items())
    )


def _escaped(text: str, special: str) -> str:
    return re.sub(rf"[\\\x00-\x1f]|{special}", lambda match: f"\\u{ord(match[0]):04x}", text)
