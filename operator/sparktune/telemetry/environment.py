"""Reads a run's settings and its main file from the environment that it logged."""

import itertools
import re
from collections.abc import Iterable, Mapping

from sparktune.spark.command_line import SWITCHES
from sparktune.telemetry.profile_limits import PROFILE_LIMITS

UNKNOWN_PYTHON_FILE = "unknown.py"

_FILE = re.compile(r"[^=,]+\.(py|jar|[rR])")
_NO_FILE = ("pyspark-shell", "pyspark-shell-main", "spark-shell", "sparkr-shell", "spark-internal")
_YARN_FILE = re.compile(r" --(?:primary-py-file|primary-r-file|jar) (?!null )(\S+)")
_PYTHON_COMMAND = re.compile(r" (pyspark-shell|org\.apache\.spark\.deploy\.PythonRunner)\b")
# PySpark sets both when it starts, and only Python spells `True` so.
_PYSPARK_DEFAULTS = {"spark.rdd.compress": "True", "spark.serializer.objectStreamReset": "100"}


def bounded(settings: Iterable[tuple[str, object]]) -> dict[str, str]:
    length = PROFILE_LIMITS.setting_length
    kept = itertools.islice(settings, PROFILE_LIMITS.settings)
    return {key[:length]: str(value)[:length] for key, value in kept if value is not None}


def main_file(command: str, conf: Mapping[str, str], ran_python: bool) -> str:
    """`command` started the driver's JVM. Spark redacts all of it if an argument looks like a secret."""
    # A URL may carry a password or a signature.
    file = re.sub(r"(?<=//)[^/]*:[^/]*@", "", _file_in(command).partition("?")[0])[-PROFILE_LIMITS.name_length :]
    python = (
        conf.get("spark.kubernetes.resource.type") == "python"
        or conf.get("spark.yarn.isPython") == "true"
        or _PYTHON_COMMAND.search(command)
        or (not file and (ran_python or conf.get("spark.submit.pyFiles") or _PYSPARK_DEFAULTS.items() <= conf.items()))
    )
    return UNKNOWN_PYTHON_FILE if python and not file.endswith(".py") else file


def _file_in(command: str) -> str:
    words = command.split() or [""]
    if words[0].endswith(".ApplicationMaster"):
        return match[1] if (match := _YARN_FILE.search(command.partition(" --arg ")[0] + " ")) else ""
    # The JVM joins its arguments without quotes, so the file is known by its suffix and by following no option.
    for before, word in itertools.pairwise(words):
        if before in SWITCHES or not before.startswith("-"):
            if word in _NO_FILE:
                break
            if _FILE.fullmatch(word.partition("?")[0]):
                return word
    return ""
