"""Runs a job of misconfigured_jobs/ on real local Spark, and keeps its event log so that no run is made twice."""

import shutil
import tempfile
from pathlib import Path

from sparktune.api.trial import Outcome
from sparktune.backends import local
from sparktune.spark.documents import digest

JOBS = Path(__file__).resolve().parent / "misconfigured_jobs"


def dataset(script: Path, scale: int, cache: Path) -> Path:
    data = cache.resolve() / f"{script.stem}-x{scale}-{digest(script.read_text(), 8)}"
    if not data.exists():
        shutil.rmtree(partial := data.with_suffix(".partial"), ignore_errors=True)
        submit(script, ["generate", str(partial), str(scale)], {})
        partial.rename(data)
    return data


def logged_run(job: str, scale: int, conf: dict[str, str], cache: Path) -> Path:
    data = dataset(script := JOBS / f"{job}.py", scale, cache)
    log = data.with_name(f"{data.name}-{digest(conf, 8)}.log")
    if not log.exists():
        with tempfile.TemporaryDirectory() as events:
            logging = {"enabled": "true", "dir": events, "rolling.enabled": "false", "compress": "false"}
            submit(script, ["run", str(data), "out"], conf | {f"spark.eventLog.{k}": v for k, v in logging.items()})
            shutil.move(next(Path(events).glob("local-*")), log)
    return log


def submit(script: Path, arguments: list[str], conf: dict[str, str]) -> None:
    spec = {"mainApplicationFile": str(script), "arguments": arguments}
    application = local.Local(
        spec | {"sparkConf": {"spark.driver.memory": "2g"} | conf}, threads=local.machine_threads()
    )
    with tempfile.TemporaryDirectory() as folder:
        status = local.run(application, Path(folder), Path(folder, "driver.log"), False, lambda _: None)
    if status.outcome != Outcome.SUCCEEDED:
        raise SystemExit(f"{script.stem} failed with {conf}: {status.message}")
