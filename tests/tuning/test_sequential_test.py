import math

import pytest

from sparktune.tuning.paired_proof import PAIRED_TEST
from sparktune.tuning.sequential_test import POLICY_TEST, LogRatio


@pytest.mark.parametrize(
    ("test", "ratio", "standard_error", "runs", "verdict"),
    [
        pytest.param(PAIRED_TEST, 0.8, 0.01, 2, "go on", id="a job needs three pairs"),
        pytest.param(PAIRED_TEST, 0.8, 0.01, 3, "proven", id="a job's clear gain"),
        pytest.param(PAIRED_TEST, 0.99, 0.001, 3, "hopeless", id="a job gives up on a small gain"),
        pytest.param(PAIRED_TEST, 0.9, 0.2, 4, "go on", id="a job goes on through noise"),
        pytest.param(PAIRED_TEST, 0.9, 0.2, 5, "hopeless", id="a job's last look"),
        pytest.param(POLICY_TEST, 0.8, 0.01, 2, "proven", id="a policy's clear gain"),
        pytest.param(POLICY_TEST, 0.99, 0.001, 2, "go on", id="a policy does not promote a small gain"),
        pytest.param(POLICY_TEST, 0.9, 0.2, 2, "hopeless", id="a policy gives up within one standard error"),
        pytest.param(POLICY_TEST, 0.9, 0.06, 3, "go on", id="a policy's likely gain"),
        pytest.param(POLICY_TEST, 0.9, 0.06, 4, "hopeless", id="a policy's last look"),
    ],
)
def test_verdict(test, ratio, standard_error, runs, verdict):
    estimate = test.look(LogRatio(math.log(ratio), standard_error, degrees_of_freedom=4), runs)
    assert (estimate.proven, estimate.hopeless) == (verdict == "proven", verdict == "hopeless")
    assert estimate.low < estimate.gain == pytest.approx(1 - ratio) and estimate.gain < estimate.high
