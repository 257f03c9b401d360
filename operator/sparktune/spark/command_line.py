"""Reads and writes the options of spark-submit."""

import shlex
from collections.abc import Sequence

from sparktune.spark.catalogue import Settings

SIZE_OPTIONS = {
    "--num-executors": "spark.executor.instances",
    "--executor-cores": "spark.executor.cores",
    "--executor-memory": "spark.executor.memory",
    "--driver-cores": "spark.driver.cores",
    "--driver-memory": "spark.driver.memory",
}
SETTING_OPTIONS = SIZE_OPTIONS | {
    "--name": "spark.app.name",
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--jars": "spark.jars",
    "--packages": "spark.jars.packages",
    "--exclude-packages": "spark.jars.excludes",
    "--repositories": "spark.jars.repositories",
    "--py-files": "spark.submit.pyFiles",
    "--files": "spark.files",
    "--archives": "spark.archives",
    "--driver-java-options": "spark.driver.extraJavaOptions",
    "--driver-class-path": "spark.driver.extraClassPath",
    "--driver-library-path": "spark.driver.extraLibraryPath",
    "--principal": "spark.kerberos.principal",
    "--keytab": "spark.kerberos.keytab",
    "--queue": "spark.yarn.queue",
    "--total-executor-cores": "spark.cores.max",
}
"""Each of these beats the same setting in `--conf`, wherever it stands."""
SWITCHES = ("--verbose", "-v", "--supervise", "--load-spark-defaults")


def split(words: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Returns the options with their values, and then the main file, which may be empty, with its arguments."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        name, equals, value = rest.pop(0).partition("=")
        if name not in SWITCHES:
            options.append((name, value if equals or not rest else rest.pop(0)))
    return options, rest or [""]


def flags(conf: Settings) -> str:
    """Returns options to paste just before the main file. A size comes in both forms, so that it wins over either."""
    words = [word for key, value in sorted(conf.items()) for word in ("--conf", f"{key}={value}")]
    return shlex.join(words + [word for name, key in SIZE_OPTIONS.items() if key in conf for word in (name, conf[key])])
