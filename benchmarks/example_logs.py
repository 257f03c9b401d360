"""Rewrites examples/event-logs from real runs on local Spark, without this machine's paths and class path."""

import json
import re
import tempfile
from pathlib import Path

import yaml
import zstandard
from local_logs import JOBS, logged_run

FOLDER = Path(__file__).resolve().parents[1] / "examples" / "event-logs"
OVERSIZED = {"spark.driver.memory": "12g", "spark.executor.metrics.pollingInterval": "100ms"}


def main() -> None:
    cache = Path(tempfile.gettempdir(), "sparktune-predictions")
    jobs = yaml.load((JOBS / "jobs.yaml").read_text(), yaml.BaseLoader)
    runs = {name: jobs[name]["baseline"] for name in ("shipments", "sessions", "hot_customer")}
    FOLDER.mkdir(parents=True, exist_ok=True)
    for job, conf in (runs | {"price_bands": OVERSIZED}).items():
        name = job.replace("_", "-")
        events = list(
            map(json.loads, logged_run(job, 3, conf | {"spark.app.name": name}, cache).read_text().splitlines())
        )
        for event in (each for each in events if each["Event"] == "SparkListenerEnvironmentUpdate"):
            event |= {key: {} for key in event if key not in ("Event", "Spark Properties")}
            event["System Properties"] = {"sun.java.command": f"org.apache.spark.deploy.SparkSubmit {job}.py"}
        text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
        text = re.sub(rf"{cache}/[\w-]+", f"/data/{job}", text).replace(str(JOBS), "/jobs")
        text = re.sub(rf"{tempfile.gettempdir()}/[\w-]+", "/scratch", text)
        (FOLDER / f"{name}.zstd").write_bytes(zstandard.compress(text.encode(), level=19))


if __name__ == "__main__":
    main()
