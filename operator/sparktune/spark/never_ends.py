"""Recognises streams and servers, which cannot be timed because they never end."""

import re

from sparktune.errors import UserError
from sparktune.spark.application import Application

_STREAMING = re.compile(r"[./]streaming[./]|spark-streaming")
# Other streaming keys turn up in the defaults that a team gives all of its jobs.
_STREAMING_KEYS = re.compile(
    r"spark\.streaming\.|spark\.sql\.streaming\.(checkpointLocation|stateStore\.|continuous\.)"
)
_SERVERS = re.compile(
    r"\.(HiveThriftServer2|SparkConnectServer|HistoryServer)$|^org\.apache\.(kyuubi\.engine|livy\.rsc)\."
)


def check_ends(app: Application) -> None:
    if sign := _sign(app):
        advice = "If it does end, set workload.runsToCompletion to true in its SparkTuningJob"
        raise UserError("NeverEnds", f"this is {sign}, and only a job that ends can be timed. {advice}")


def _sign(app: Application) -> str | None:
    main_class = app.main_class or ""
    if _SERVERS.search(main_class):
        return "a server, going by its main class"
    if "hudi" in main_class.lower() and (flags := {"--continuous", "--service"} & {*app.arguments}):
        return f"a streaming job, going by its argument {flags.pop()}"
    if key := next(filter(_STREAMING_KEYS.match, app.conf), None):
        return f"a streaming job, going by {key}"
    if any(map(_STREAMING.search, [app.main_file, main_class, *app.dependencies])):
        return "a streaming job, going by its class, file or packages"
    return None
