"""Runs spark-ignis over a folder of logs, and prints the tasks that it read.

Its command takes one log. Starting it for each would mostly time Python's start, so this calls what the command calls,
in one process for each core.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ignis.cli import _DEFAULT_RULES
from ignis.parser.event_log import parse_event_log


def analyze(path):
    application = parse_event_log(str(path))
    findings = [finding for rule in _DEFAULT_RULES for finding in rule.analyze(application)]
    return sum(len(stage.tasks) for stage in application.stages.values()), findings


if __name__ == "__main__":
    logs = sorted(Path(sys.argv[1]).iterdir())
    with ProcessPoolExecutor(min(int(sys.argv[2]), len(logs))) as pool:
        print(sum(tasks for tasks, _ in pool.map(analyze, logs, chunksize=4)))
