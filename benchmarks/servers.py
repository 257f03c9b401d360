"""Real Apache httpd, PHP-FPM and Prometheus under three loads: Debian's defaults, Q-learning and `sparktune control`.

It needs Debian's apache2 and php-fpm, and takes about 13 minutes. The last line is JSON.
"""

import argparse
import asyncio
import copy
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import psutil
from peers.q_learning import QLearning
from prometheus_client import start_http_server

from sparktune.servers.meter import Meter
from sparktune.servers.reload import Reloader
from sparktune.telemetry.promql import NoAnswer
from testbed import SPARKTUNE
from testbed.live_servers.site import Site
from testbed.live_servers.users import REGISTRY, TIMEOUT_SECONDS, Demand, Users
from testbed.servers import scraping

PERIOD, STAGE_PERIODS, WARM_UP = 10, 6, 20
SECONDS = 3 * STAGE_PERIODS * PERIOD
GOALS = ("effectiveThroughput", "meanResponseTime")
SAMPLES = 10
STILL_PERIODS = 3

# The loads have a quarter of the paper's users, with its think time. Times count from the end of the warm-up.
STEADY = Demand(500, 7, 60)
BURSTS = [(20, 32), (55, 70), (92, 102), (118, 130), (150, 165)]
STAGES = [Demand(350, 7, 40), Demand(500, 7, 80), Demand(650, 7, 120)]
LOADS = {
    "stationary": lambda at: STEADY,
    "bursty": lambda at: Demand(500, 3.5, 60) if any(start <= at < end for start, end in BURSTS) else STEADY,
    "step-change": lambda at: STAGES[min(2, max(0, int(3 * at // SECONDS)))],
}


@dataclass
class Setup:
    """One tuner with one goal, which tunes either all five parameters or only the number of workers."""

    tuner: str
    goal: str = GOALS[0]
    all_parameters: bool = True
    values: list = field(default_factory=list)
    """The parameters' values after each period."""
    requests: list = field(default_factory=list)

    @property
    def key(self):
        return self.tuner, self.goal, self.all_parameters


class Bench:
    def __init__(self, folder, stack):
        server, _ = start_http_server(0, "127.0.0.1", REGISTRY)
        stack.callback(server.shutdown)
        self._folder, self._names = folder, map("site{}".format, itertools.count())
        self._prometheus = scraping(folder, stack, [{"targets": [f"127.0.0.1:{server.server_port}"]}])

    def site(self, stack, setup):
        name = next(self._names)
        changes = {
            "prometheus": {"url": self._prometheus},
            "labels": {"site": name},
            "period": PERIOD,
            "goal": setup.goal,
        }
        site = Site(self._folder / name, stack, **changes)
        return site, site.save() if setup.all_parameters else site.tune_only_workers()

    def run(self, setups, load, seconds, drive):
        """Runs the setups at once, each on its own servers. `drive(setup, site, spec, start)` runs in a thread."""

        async def together(sites):
            start, tasks = time.monotonic() + WARM_UP, []
            for setup, (site, spec) in zip(setups, sites, strict=True):
                users = Users(site.folder.name, site.port, load, max(each.users for each in STAGES), start)
                setup.requests = users.requests
                tasks += [
                    users.run(seconds),
                    asyncio.get_running_loop().run_in_executor(pool, drive, setup, site, spec, start),
                ]
            await asyncio.gather(*tasks)

        with ExitStack() as stack, ThreadPoolExecutor(len(setups)) as pool:
            sites = [self.site(stack, setup) for setup in setups]
            psutil.cpu_percent()
            asyncio.run(together(sites))
            print(f"The machine was {psutil.cpu_percent():.0f}% busy.", file=sys.stderr)
            return sites[0][1]


def wait_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def measure_for_pretraining(bench, together):
    """Measures random settings for one period each, and returns a pretrained Q-learner for each goal and scope."""
    samples, specs = {key: [] for key in itertools.product(GOALS, (True, False))}, {}

    def drive(setup, site, spec, start):
        rng, reloader, meter = random.Random(site.folder.name), Reloader(spec.tiers, site.folder), Meter(spec)
        specs[setup.all_parameters] = spec
        wait_until(start - PERIOD)
        for share in rng.sample(range(SAMPLES), SAMPLES):
            values = spec.values(
                each.value(rng.random() if setup.all_parameters else share / (SAMPLES - 1))
                for _, _, each in spec.parameters
            )
            reloader.apply(values)
            time.sleep(PERIOD)
            with suppress(NoAnswer):
                reading = meter.read()
                samples[GOALS[0], setup.all_parameters].append((values, reading.error))
                samples[GOALS[1], setup.all_parameters].append(
                    (values, max(0, 1 - spec.bounds.soft / reading.mean_seconds))
                )

    setups = [Setup("samples", all_parameters=number > 0) for number in range(9)]
    for first in range(0, len(setups), together):
        bench.run(setups[first : first + together], LOADS["stationary"], PERIOD * SAMPLES, drive)
    return {key: QLearning(specs[key[1]], measured) for key, measured in samples.items()}


def driver(pretrained):
    def drive(setup, site, spec, start):
        wait_until(start - PERIOD)
        if setup.tuner == "controller":
            command = [SPARKTUNE, "control", site.file, "--json", "--periods", str(SECONDS // PERIOD)]
            lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
            setup.values = [json.loads(line)["values"] for line in lines]
        elif setup.tuner == "q-learning":
            agent, meter = copy.deepcopy(pretrained[setup.goal, setup.all_parameters]), Meter(spec)
            reloader, values = Reloader(spec.tiers, site.folder), None
            for _ in range(SECONDS // PERIOD):
                time.sleep(PERIOD)
                with suppress(NoAnswer):
                    reloader.apply(values := agent.step(meter.read().error))
                setup.values.append(values)

    return drive


def periods_to_settle(values, stages):
    """Returns, for each stage of the load, the first period after which the values stay the same for three more.

    Staying the same until the stage ends also counts. A stage that never settles counts as the whole run.
    """
    length, counts = len(values) // stages, []
    for first in range(0, stages * length, length):
        own = values[first : first + length]
        still = (n + 1 for n in range(length - 1) if all(each == own[n] for each in own[n : n + STILL_PERIODS + 1]))
        counts.append(next(still, len(values)))
    return counts


def figures(setup, load, bounds):
    times = [seconds for at, seconds in setup.requests if at >= 0]
    effective = sum(map(bounds.utility, times))
    return {
        "relative": effective / len(times),
        "absolute": effective / SECONDS,
        "mean": statistics.fmean(times),
        "timeouts": times.count(TIMEOUT_SECONDS) / len(times),
        "settle": periods_to_settle(setup.values, 3 if load == "step-change" else 1) if setup.values else [],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--together", type=int, default=9, help="how many of the nine setups run side by side")
    together, results = parser.parse_args().together, {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder).chmod(0o755)  # the servers' workers drop root
        bench = Bench(Path(folder), stack)
        drive = driver(measure_for_pretraining(bench, together))
        for load, demand in LOADS.items():
            tuned = itertools.product(("q-learning", "controller"), GOALS, (False, True))
            setups = [Setup("default"), *itertools.starmap(Setup, tuned)]
            for first in range(0, len(setups), together):
                spec = bench.run(setups[first : first + together], demand, SECONDS, drive)
            for setup in setups:
                found = results[load, *setup.key] = figures(setup, load, spec.bounds.as_bounds())
                label = "" if setup.tuner == "default" else f"{setup.goal}, {'five' if setup.all_parameters else 'one'}"
                print(
                    f"{load:12}{setup.tuner:11}{label:26}{found['relative']:6.1%} {found['absolute']:6.1f}/s  "
                    f"mean {found['mean']:.2f} s  timeouts {found['timeouts']:5.1%}  settles {found['settle']}",
                    *setup.values[-1:],
                    flush=True,
                )

    def headline(tuner, figure):
        return [results[load, tuner, GOALS[0], True][figure] for load in LOADS]

    def over(peer, figure):
        return [
            ours / theirs for ours, theirs in zip(headline("controller", figure), headline(peer, figure), strict=True)
        ]

    summary = {}
    for name, peer in (("default", "default"), ("q_learning", "q-learning")):
        summary[f"over_{name}"] = statistics.geometric_mean(over(peer, "relative"))
        summary[f"least_absolute_over_{name}"] = min(over(peer, "absolute"))
    for name, tuner in (("periods_to_settle", "controller"), ("q_learning_periods_to_settle", "q-learning")):
        summary[name] = statistics.fmean(itertools.chain(*headline(tuner, "settle")))
    print(json.dumps({name: round(figure, 2) for name, figure in summary.items()}))


if __name__ == "__main__":
    main()
