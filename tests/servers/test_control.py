"""Tests `sparktune control` with a real Prometheus. One test has real Apache httpd and PHP-FPM too."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from sparktune.errors import UserError
from sparktune.servers.loop import Loop
from sparktune.servers.spec import read_spec
from testbed import SPARKTUNE, eventually
from testbed.live_servers.site import APACHE, FPM, Site
from testbed.live_servers.users import REGISTRY, Demand, Users
from testbed.servers import scraping, serve


def exported(began):
    """Exports four sites. One has half of its requests slow, one is fast, one is idle and one is stale."""
    count, lines = 1000 * (time.time() - began), []
    sites = {"slow": (count / 2, count, ""), 'fa"st': (count, count, ""), "idle": (0, 0, "")}
    for site, (fast, total, stamp) in (sites | {"silent": (5, 10, f" {round(1000 * (began - 60))}")}).items():
        label = f"site={json.dumps(site)}"
        lines += [
            f'latency_bucket{{{label},le="{le}"}} {n}{stamp}' for le, n in (("0.5", fast), ("2", fast), ("+Inf", total))
        ]
        lines += [
            f"latency_count{{{label}}} {total}{stamp}",
            f"latency_sum{{{label}}} {0.1 * fast + 3 * (total - fast)}{stamp}",
        ]
    return "\n".join(lines) + "\n" + generate_latest(REGISTRY).decode()


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with ExitStack() as stack:
        began = time.time()
        stack.callback((exporter := serve(lambda _: exported(began))).shutdown)
        yield scraping(
            tmp_path_factory.mktemp("prometheus"), stack, [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]
        )


@pytest.fixture
def write(prometheus, tmp_path):
    def write(site="slow", tier=None, **changes):
        tiers = []
        for name in ("web", "app"):
            (tmp_path / f"{name}.template").write_text("most ${most}\nleast ${least}\nlog ${LOG_DIR}\n")
            parameters = {"most": {"min": 2, "max": 100, "start": 10}, "least": {"min": 1, "max": 500, "start": 9}}
            reload = [
                "sh",
                "-c",
                f"cat {name}.conf >> {name}.reloads; ! test -e {name}.broken || ! rm -v {name}.broken",
            ]
            files = {"template": f"{name}.template", "config": f"{name}.conf"}
            tiers.append(
                {"name": name, "reload": reload, "parameters": parameters, "order": [["least", "most"]]} | files
            )
        tiers[0] |= tier or {}
        spec = {"prometheus": {"url": prometheus}, "histogram": "latency", "labels": {"site": site}, "period": "8s"}
        (tmp_path / "control.yaml").write_text(
            yaml.safe_dump(spec | {"bounds": {"soft": "500ms", "hard": 2}, "tiers": tiers} | changes)
        )
        return tmp_path / "control.yaml"

    return write


def started(path):
    spec = read_spec(path)
    loop = Loop(spec, path.parent, spec.state)
    loop.start()
    return loop


def first_reading(loop):
    return eventually(lambda: (report := loop.period()).action != "held" and report, "a reading")


@pytest.mark.parametrize("goal", ["effectiveThroughput", "meanResponseTime"])
def test_it_moves_all_tiers_keeps_their_order_and_resumes_after_a_restart(write, tmp_path, goal):
    (tmp_path / "web.conf").write_text("theirs\n")
    (tmp_path / "web.conf").chmod(0o640)
    report = first_reading(started(write(goal=goal)))
    assert (report.action, report.relative_throughput, report.mean_seconds) == pytest.approx(
        ("moved", 0.5, 1.55), abs=0.02
    )
    web = report.values["web"]
    assert web["most"] > 10 and web["least"] == web["most"] - 1 and report.values["app"] == web
    assert (tmp_path / "web.conf").read_text() == f"most {web['most']}\nleast {web['least']}\nlog ${{LOG_DIR}}\n"
    assert (tmp_path / ".web.conf.original").read_text() == "theirs\n" and (
        tmp_path / "web.conf"
    ).stat().st_mode & 0o777 == 0o640
    reloads = (tmp_path / "web.reloads").read_text()
    assert (
        first_reading(started(write('fa"st', goal=goal))).document().items()
        >= {"action": "rested", "values": report.values}.items()
    )
    assert (tmp_path / "web.reloads").read_text() == reloads


def test_stored_values_are_clipped_to_an_edited_control_file(write, tmp_path):
    started(write())
    parameters = {"most": {"min": 2, "max": 6, "start": 4}, "least": {"min": 1, "max": 500, "start": 3}}
    started(write(tier={"parameters": parameters}))
    assert (tmp_path / "web.conf").read_text().startswith("most 6\nleast 5\n")


def test_a_failed_reload_rolls_back_every_tier(write, tmp_path):
    loop = started(write())
    good = (tmp_path / "web.conf").read_text()
    (tmp_path / "app.broken").touch()
    report = first_reading(loop)
    assert (report.action, report.why) == ("restored", "the reload of app exited with 1: removed 'app.broken'")
    for name in ("web", "app"):
        reloads = (tmp_path / f"{name}.reloads").read_text()
        assert (tmp_path / f"{name}.conf").read_text() == good and reloads.endswith(good) and reloads.count("most") == 3


@pytest.mark.parametrize(("site", "why"), [("idle", "too few"), ("silent", "s old"), ("unknown", "has nothing")])
def test_it_holds_still_without_fresh_data(write, site, why):
    first_reading(started(write('fa"st')))
    report = started(write(site)).period()
    assert report.action == "held" and why in report.why and report.values["web"] == {"most": 10, "least": 9}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"goal": "speed"}, "goal"),
        ({"peroid": 5}, "did you mean period"),
        ({"bounds": {"soft": "3s", "hard": "1s"}}, "soft is above hard"),
        ({"tier": {"order": [["most", "least"]]}}, "order needs"),
        ({"tier": {"config": "web.template"}}, "file of its own"),
        ({"tier": {"template": "control.yaml"}}, "has no ${"),
        ({"tier": {"reload": ["no-such-program"]}}, "no-such-program"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_lost(write, tmp_path, changes, message):
    (tmp_path / "web.conf").write_text("theirs\n")
    with pytest.raises(UserError) as user_error:
        started(write(**changes))
    assert message in user_error.value.message and (tmp_path / "web.conf").read_text() == "theirs\n"


def test_it_needs_neither_torch_nor_kubernetes(write):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'kopf', 'kubernetes', 'scipy', 'numpy']))"
    program = f"{blocked}; from sparktune.cli.main import app; app()"
    done = subprocess.run(
        [sys.executable, "-c", program, "control", write(period="100ms"), "--periods=1"], capture_output=True, text=True
    )
    assert "held web.least=9" in done.stdout, done.stderr


@pytest.mark.skipif(not (APACHE.exists() and FPM), reason="Debian's apache2-bin and php-fpm are not installed")
def test_the_example_relieves_a_real_server_whose_pool_is_too_small(prometheus):
    async def both(users, command):
        load = asyncio.create_task(users.run(600))
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, check=True)
        load.cancel()
        return [json.loads(line) for line in done.stdout.splitlines()]

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder).chmod(0o755)
        site = Site(
            Path(folder, "shop"),
            stack,
            prometheus={"url": prometheus},
            labels={"site": "shop"},
            period=5,
            fewestRequests=5,
        )
        users = Users("shop", site.port, lambda _: Demand(40, 0.2, 300), 40, time.monotonic())
        reports = asyncio.run(both(users, [SPARKTUNE, "control", site.file, "--json", "--periods=5"]))
        assert f"pm.max_children = {reports[-1]['values']['app']['children']}" in (site.folder / "app.conf").read_text()
    measured = [report["relativeThroughput"] for report in reports if "relativeThroughput" in report]
    assert "restored" not in [report["action"] for report in reports] and max(measured[1:]) > measured[0] + 0.3
