"""Seeds Hypothesis, and marks the tests that `make test-fast` leaves out."""

import os

import pytest
from hypothesis import settings

# The tests' matrices are so small that more threads only burn CPU time. This must be set before numpy is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# An integration test needs an API server, Prometheus, Apache httpd, Chromium or Spark.
# These fixtures start one: `prometheus` and `plane` a server, `ran` and `spark` Spark.
INTEGRATION_FIXTURES = {"plane", "prometheus", "ran", "spark"}
# The tests whose IDs begin like this start one themselves, or ask for its fixture only as they run.
INTEGRATION_PREFIXES = (
    "tests/cli/test_analyze.py::test_in_a_browser_",
    "tests/cli/test_full_disk.py::test_a_tuning_",
    "tests/cli/test_report.py::test_in_a_browser_",
    "tests/cli/test_tune.py",
    "tests/controllers/faults/",
    "tests/controllers/launchers/",
    "tests/controllers/operator/",
    "tests/controllers/upgrade/",
    "tests/e2e/",
    "tests/spark/test_real_spark.py",
    "tests/telemetry/test_driver_api.py",
    "tests/telemetry/test_log_reader.py::test_real_spark_",
    "tests/telemetry/test_metrics.py::test_under_adaptive_execution",
    "tests/telemetry/test_prometheus.py",
)


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(INTEGRATION_PREFIXES) or INTEGRATION_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.integration)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that gave up waiting says little without what the operator was doing."""
    report = yield
    if report.failed and item.get_closest_marker("integration"):
        from testbed.servers import Operator

        report.sections += [("operator", state) for operator in Operator.started if (state := operator.state())]
    return report
