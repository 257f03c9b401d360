from datetime import UTC, datetime, timedelta

import pytest

from sparktune.api.policy import PolicySpec
from sparktune.policy.machine import policy_key
from sparktune.policy.retirement import Activity, is_retired

NOW = datetime(2026, 6, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("idle_days", "gap_days", "dependent", "crowded", "asked", "retired"),
    [
        pytest.param(99, 1, False, False, None, False, id="a pause"),
        pytest.param(101, 1, False, False, None, True, id="a daily job that has stopped"),
        pytest.param(101, 91, False, False, None, False, id="a quarterly job"),
        pytest.param(9, 1, False, True, None, True, id="a full policy makes room"),
        pytest.param(9, 7, False, True, None, False, id="but not at the cost of a weekly job"),
        pytest.param(370, 0, True, True, None, False, id="a yearly job that would fail without it"),
        pytest.param(4, 1, True, False, "48h", True, id="the user's own limit"),
    ],
)
def test_when_a_job_is_forgotten(idle_days, gap_days, dependent, crowded, asked, retired):
    activity = Activity(NOW - timedelta(days=idle_days), timedelta(days=gap_days), dependent)
    assert is_retired(activity, PolicySpec(selector={}, forget_after=asked), crowded, NOW) == retired


def test_editing_the_limit_restarts_no_tuning():
    assert policy_key(PolicySpec(selector={}, forget_after="48h")) == policy_key(PolicySpec(selector={}))
