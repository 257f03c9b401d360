"""Runs a job of misconfigured_jobs/ on real local Spark, and keeps its event log so that no run is made twice."""

import shutil
import tempfile
from pathlib import Path

from sparktune.api.trial import Outcome
from sparktune.backends import local
from sparktune.spark.documents import digest

JOBS = Path(__file__).resolve().parent / "misconfigured_jobs"


def dataset(job: str, scale: int, cache: Path) -> Path:
    data = cache.resolve() / f"{job}-x{scale}-{digest((JOBS / f'{job}.py').read_text(), 8)}"
    if not data.exists():
        shutil.rmtree(partial := data.with_suffix(".partial"), ignore_errors=True)
        _submit(job, ["generate", str(partial), str(scale)], {})
        partial.rename(data)
    return data


def logged_run(job: str, scale: int, conf: dict[str, str], cache: Path) -> Path:
    data = dataset(job, scale, cache)
    log = data.with_name(f"{data.name}-{digest(conf, 8)}.log")
    if not log.exists():
        with tempfile.TemporaryDirectory() as events:
            logging = {"enabled": "true", "dir": events, "rolling.enabled": "false", "compress": "false"}
            _submit(job, ["run", str(data), "out"], conf | {f"spark.eventLog.{k}": v for k, v in logging.items()})
            shutil.move(next(Path(events).glob("local-*")), log)
    return log


def _submit(job: str, arguments: list[str], conf: dict[str, str]) -> None:
    spec = {"mainApplicationFile": str(JOBS / f"{job}.py"), "arguments": arguments}
    application = local.Local(
        spec | {"sparkConf": {"spark.driver.memory": "2g"} | conf}, threads=local.machine_threads()
    )
    with tempfile.TemporaryDirectory() as folder:
        status = local.run(application, Path(folder), Path(folder, "driver.log"), False, lambda _: None)
    if status.outcome != Outcome.SUCCEEDED:
        raise SystemExit(f"{job} failed with {conf}: {status.message}")
