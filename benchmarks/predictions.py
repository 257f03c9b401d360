"""Checks the stage model's predictions for partitions, split sizes and input size on real local Spark.

Each job runs once, the model predicts each variant from that one log, and the variant then runs. The peer is the
guess that nothing changes but the input, and that time grows in proportion to it. The last line is JSON.
"""

import argparse
import json
import math
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from local_logs import logged_run

from sparktune.analysis.model.stage_model import StageModel
from sparktune.analysis.observed import application_of, seconds_of
from sparktune.spark.catalogue import ADAPTIVE, BROADCAST_THRESHOLD, PARALLELISM, SHUFFLE_PARTITIONS, SPLIT_SIZE
from sparktune.spark.edits import with_settings
from sparktune.telemetry.event_log import read_path

_FIXED = {ADAPTIVE: "false", SHUFFLE_PARTITIONS: "200"}
_PARTITIONS = [("partitions", {SHUFFLE_PARTITIONS: count}, 1) for count in ("1", "8", "1500")]
_LARGER = [("input", {}, 3)]
CASES = {
    "sessions": (_FIXED, _PARTITIONS + _LARGER),
    "distinct_orders": (_FIXED, _PARTITIONS + _LARGER),
    "hot_customer": (_FIXED, _PARTITIONS + _LARGER),
    "sensor_files": ({}, [("splits", {SPLIT_SIZE: size}, 1) for size in ("1m", "16m")] + _LARGER),
    "price_bands": ({}, [("splits", {SPLIT_SIZE: "1m"}, 1), *_LARGER]),
}
HELD_OUT = {
    "shipments": (
        _FIXED | {BROADCAST_THRESHOLD: "-1"},
        [("partitions", {SHUFFLE_PARTITIONS: "800"}, 1), _PARTITIONS[1], ("input", {}, 3)],
    ),
    "word_counts": (
        {PARALLELISM: "24"},
        [*(("partitions", {PARALLELISM: n}, 1) for n in ("4", "96")), ("input", {}, 4)],
    ),
}
"""The model's rules for a task's overhead were written with the other cases in view, and not with these."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "sparktune-predictions"))
    cache, rows = parser.parse_args().cache, defaultdict(list)
    for job, (conf, variants) in (CASES | HELD_OUT).items():
        base = read_path(str(logged_run(job, 1, conf, cache)))
        model = StageModel([(base, app := application_of(base))])
        for kind, change, scale in variants:
            said = model.predict(with_settings(app, change), scale)
            took = seconds_of(read_path(str(logged_run(job, scale, conf | change, cache))))
            guess = seconds_of(base) * scale
            rows[f"held_out_{kind}" if job in HELD_OUT else kind].append(
                (math.log(said.seconds / took), math.log(guess / took), said.low <= took <= said.high)
            )
            print(
                f"{job:16} {kind:10} {' '.join(change.values()) or f'x{scale}':5} from {seconds_of(base):5.1f} s  "
                f"said {said.seconds:5.1f} ({said.low:.1f} to {said.high:.1f})  took {took:5.1f}",
                flush=True,
            )

    def figures(cases: list[tuple[float, float, bool]]) -> dict[str, float]:
        ours, peer = (round(math.expm1(statistics.fmean(abs(case[side]) for case in cases)), 3) for side in (0, 1))
        worst = round(math.expm1(max(abs(case[0]) for case in cases)), 3)
        return {
            "error": ours,
            "worst": worst,
            "peer_error": peer,
            "covered": sum(c[2] for c in cases),
            "of": len(cases),
        }

    print(json.dumps({kind: figures(cases) for kind, cases in rows.items()}))


if __name__ == "__main__":
    main()
