"""Tries to fool a verdict on real local Spark, with busy processes beside the baseline's first runs.

The one setting searched has no effect on the job, so the right verdict is NoImprovement. The last line is JSON.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))
from testbed.simulation import plan_for

IDLE_SETTING = "spark.rdd.compress"
BUSY_RUNS = 4


def job() -> dict[str, object]:
    searched = [*plan_for().space.parameters, "spark.driver.extraJavaOptions"]
    spec = {
        "workload": {"hibench": {"name": "wordcount"}},
        "parameters": {key: {"pinned": True} for key in searched if key != IDLE_SETTING},
        "budget": {"steps": 1},
    }
    return {"apiVersion": "sparktune.dev/v1alpha1", "kind": "SparkTuningJob", "metadata": {"name": "x"}, "spec": spec}


def running_baseline(state: Path) -> int | None:
    trials = json.loads(state.read_text())["trials"] if state.exists() else []
    if trials and not trials[-1]["spec"]["settings"] and "outcome" not in trials[-1]["status"]:
        return len(trials) - 1
    return None


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "job.yaml").write_text(yaml.safe_dump(job()))
        command = [str(Path(sys.executable).with_name("sparktune")), "tune", "job.yaml", "--json", "--models", "models"]
        tuner = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)
        crowded: list[int] = []
        while tuner.poll() is None:
            number = running_baseline(folder / "x-tuned/state.json")
            if number is not None and len(crowded) < BUSY_RUNS:
                crowded.append(number)
                count = max(1, (os.cpu_count() or 2) // 2)
                busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
                try:
                    while tuner.poll() is None and running_baseline(folder / "x-tuned/state.json") == number:
                        time.sleep(0.1)
                finally:
                    for process in busy:
                        process.kill()
            time.sleep(0.1)
        report = json.loads(tuner.communicate()[0])
    for trial in report["trials"]:
        facts = {key: trial.get(key) for key in ("number", "origin", "seconds", "neighbourCpu", "disturbed")}
        print(facts | {"beside a busy process": trial["number"] in crowded})
    print(json.dumps({"verdict": report["verdict"], "gain": report["gain"], "crowded_runs": crowded}))


if __name__ == "__main__":
    main()
