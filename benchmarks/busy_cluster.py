"""The real operator on a real API server that others use too, with a silent store, silent drivers and a restart.

It takes about a quarter of an hour, on an idle machine. Spark's runs are scripted. The last line is JSON.
"""

import argparse
import json
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import numpy as np
import psutil

from testbed import eventually
from testbed.busy_cluster import BusyCluster, Size
from testbed.scripted_spark import ScriptedSpark
from testbed.servers import ControlPlane, start_prometheus


class PeakMemory:
    """Adds up the resident memory of the operator and of every process that it starts."""

    def __init__(self, operator):
        self.mib, self._operator = 0, operator
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self):
        while True:
            time.sleep(0.5)
            with suppress(psutil.Error):
                main = psutil.Process(self._operator.process.pid)
                resident = sum(each.memory_info().rss for each in (main, *main.children(recursive=True)))
                self.mib = max(self.mib, round(resident / 2**20))


def say(text):
    print(time.strftime("%X"), text, flush=True)


def measure(size, seconds):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        plane = ControlPlane(Path(folder), stack)
        cluster = BusyCluster(plane, ScriptedSpark(plane, stack, follows_trials=False), stack, size)
        say(f"Creating {size.applications} applications and {size.pods} pods of other people's.")
        cluster.add_other_peoples_objects()
        cluster.start_operator(prometheus={"url": start_prometheus(Path(folder), stack)})
        operator, memory = cluster.operator, PeakMemory(cluster.operator)
        say(f"Giving {size.jobs} jobs their first runs.")
        cluster.add_policies()
        # A restarted operator reads last the jobs that have been idle longest, so those are the ones to ask about.
        idle, busy = cluster.jobs[: 2 * size.policies], cluster.jobs[2 * size.policies :]
        right = [cluster.injected(job) for job in idle]
        assert all(right), "every job should have settings to inject by now"
        say(f"Running production and {size.tunings} tunings for {seconds} s.")
        cluster.schedule(busy, seconds)
        quiet_at = time.monotonic() + seconds + size.run_seconds[1]
        time.sleep(seconds / 2)
        errors, killed_at = operator.count("sparktune_reconcile_errors_total"), time.monotonic()
        operator.kill()
        operator.start()
        for job, settings in zip(idle, right, strict=True):
            eventually(lambda job=job, right=settings: cluster.injected(job) == right, "the webhook", 600, pause=0.25)
        restart_seconds = time.monotonic() - killed_at
        say(f"The webhook answered rightly {restart_seconds:.1f} s after the operator was killed.")
        time.sleep(max(0, quiet_at - time.monotonic()))
        eventually(lambda: cluster.has_reacted(quiet_at), "the last reactions", 600, pause=3)
        # A tuning that goes on once production is over meets an idle operator, which would flatter the figures.
        ended_at, delays = np.array([each for each in cluster.reactions if each[0] < quiet_at]).T
        in_restart = (ended_at > killed_at) & (ended_at < killed_at + restart_seconds)
        say(f"Slow reactions were to runs that ended at {np.unique((ended_at - killed_at)[delays > 2].round())} s.")
        return {
            "rss_mib": memory.mib,
            "cap_overrun_s": round(max(0, *cluster.overruns), 1),
            "reaction_p95_s": round(float(np.percentile(delays, 95)), 2),
            "reaction_median_s": round(float(np.median(delays)), 2),
            "reaction_max_s": round(float(delays.max()), 2),
            "reactions": len(delays),
            "reactions_during_restart": int(in_restart.sum()),
            "restart_to_webhook_s": round(restart_seconds, 1),
            "reconcile_errors": round(errors + operator.count("sparktune_reconcile_errors_total")),
        }


def main():
    parser, names = argparse.ArgumentParser(description=__doc__), ("applications", "pods", "policies", "jobs")
    for name in names:
        parser.add_argument(f"--{name}", type=int, default=getattr(Size, name))
    parser.add_argument("--seconds", type=int, default=300, help="over which the runs start")
    args = parser.parse_args()
    print(json.dumps(measure(Size(**{name: getattr(args, name) for name in names}), args.seconds)))


if __name__ == "__main__":
    main()
