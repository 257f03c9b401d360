"""Finds the name of a recurring job in the name of one of its runs, which may hold a date or an id."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from sparktune.spark.documents import digest

_OF_ONE_RUN = re.compile(
    r"""(?<![a-z0-9])(?:
        [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?:19|20)\d\d([-_/.]?)(?:0\d|1[0-2])(?:\1[0-3]\d)?  # a date, and then perhaps a time
        (?:[-t_ ]?[0-2]\d(?:[-:._]?[0-5]\d){0,2}(?:\.\d+)?(?:z|\+\d\d:?\d\d)?)?
      | [0-3]?\d[-/.][0-3]?\d[-/.]20\d\d
      | (?=[a-z]*\d)[0-9a-f]{7,}
      | (?<=-)(?=\w*\d[a-z]+\d)[a-z0-9]{8}$  # Airflow's random suffix
      | (?<=livy-session-)\d+ | (?<=\d-)run-\d+
    )(?![a-z0-9])""",
    re.I | re.X,
)
# Launchers give these names to whatever they run.
SHARED_NAME = re.compile(r"|arrow-spark|(py|r)?spark([- ]?(shell|sql|app|connect).*)?|databricks shell|livy.*", re.I)


def without_run_ids(name: str) -> str:
    bare = re.sub(r"[-_ :=/.#]*(?:\0|\(\0\)|\[\0\])", "", _OF_ONE_RUN.sub("\0", name))
    return name if bare == name else bare.strip("-_ :./")


def program_of(main_file: str) -> str:
    """Returns the file's name without its version."""
    return re.sub(r"[-_.]?\d+", "", PurePosixPath(main_file.partition("?")[0]).name)


def job_name(run_name: str, main_file: str, main_class: str | None, arguments: Sequence[str]) -> str:
    """Two jobs must never get one name, or one would run with settings that were proven on the other."""
    name = without_run_ids(run_name)
    program = main_class.rpartition(".")[2] if main_class else program_of(without_run_ids(main_file)).rpartition(".")[0]
    program = re.sub("[^a-z0-9]+", "-", program.lower()).strip("-")
    if SHARED_NAME.fullmatch(name):
        # One program may run many jobs, and only its arguments tell them apart.
        kept = [without_run_ids(argument) for argument in arguments]
        return "-".join(filter(None, [program or name or "spark", digest(kept, 6) if kept else ""]))
    return name if program in re.sub(r"[-_.]?\d+", "", name.lower()) else f"{name}-{program}"
