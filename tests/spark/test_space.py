from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparktune.errors import UserError
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import merge
from sparktune.spark.footprint import footprint
from sparktune.spark.parameters import build_space, without_inert
from testbed.simulation import APPLICATION, application_of, plan_for

ODD = merge(
    APPLICATION, {"executor": {"memory": "3000m"}, "sparkConf": {"spark.task.cpus": 2, "spark.memory.fraction": 0.83}}
)
NODE = {"status": {"allocatable": {"cpu": 4, "memory": "16Gi"}}}
PLAN = plan_for(ODD, Capacity([NODE] * 6), limits={"cores": 20, "memory": "40Gi"})
vectors = st.lists(st.floats(0, 1), min_size=len(PLAN.space), max_size=len(PLAN.space)).map(np.array)


def test_the_baseline_round_trips_even_off_the_grid():
    assert PLAN.space.decode(PLAN.space.encode({})) == {}


@given(vectors)
def test_decoded_settings_round_trip(vector):
    decoded = PLAN.space.decode(vector)
    assert PLAN.space.decode(PLAN.space.encode(decoded)) == decoded


@given(vectors)
def test_whatever_is_fitted_is_valid_and_within_the_limits_and_a_node(vector):
    app = PLAN.application(PLAN.fit(PLAN.space.numbers(PLAN.space.decode(vector)), {}))
    size = footprint(app)
    assert size.total.cores <= 20 and size.total.memory_mib <= 40 * 1024
    assert 2 <= size.executor.requests.cores <= 4 and size.executor.requests.memory_mib <= 16 * 1024
    assert int(app.conf["spark.executor.memory"].removesuffix("m")) >= 512


def test_the_ends_of_a_choice_have_the_same_odds_as_its_middle():
    codec = PLAN.space.parameters["spark.io.compression.codec"]
    assert set(Counter(codec.decode((step + 0.5) / 300) for step in range(300)).values()) == {100}


def test_parameters_narrow_pin_fix_and_add():
    overrides = {
        "spark.sql.shuffle.partitions": {"min": 50, "max": 80},
        "spark.serializer": {"pinned": True},
        "spark.executor.cores": {"min": 1, "max": 1},
        "spark.sql.join.preferSortMergeJoin": {},
        "spark.etl.batch": {"min": 10, "max": 1000},
    }
    space = plan_for(merge(APPLICATION, {"sparkConf": {"spark.etl.batch": 100}}), parameters=overrides).space
    low, high = space.decode(np.zeros(len(space))), space.decode(np.ones(len(space)))
    for key, ends in {
        "spark.sql.shuffle.partitions": ("50", "80"),
        "spark.executor.cores": ("1", "1"),
        "spark.etl.batch": ("10", "1000"),
    }.items():
        assert (low[key], high[key]) == ends
    assert "spark.serializer" not in space and low["spark.sql.join.preferSortMergeJoin"] == "false"


@pytest.mark.parametrize(
    ("key", "override", "message"),
    [
        ("spark.executor.memroy", {}, "did you mean spark.executor.memory"),
        ("spark.executor.memroy", {"pinned": True}, "did you mean spark.executor.memory"),
        ("spark.sql.ansi.enabled", {}, "could change results"),
        ("spark.speculation", {}, "could change results"),
        ("spark.etl.name", {}, "only numbers and booleans"),
        ("spark.etl.unknown.thing", {"min": 1, "max": 2}, "current value"),
        ("spark.executor.instances", {"min": 40}, "asks for at least"),
        ("spark.executor.memory", {"min": "100m"}, "within 512m"),
        ("spark.executor.memory", {"min": "4g", "max": "2g"}, "above its max"),
    ],
)
def test_a_bad_parameter_is_refused(key, override, message):
    own = merge(APPLICATION, {"sparkConf": {"spark.etl.name": "text", "spark.sql.ansi.enabled": True}})
    with pytest.raises(UserError, match=message):
        plan_for(own, parameters={key: override})


def test_what_the_user_switched_off_or_replaced_is_left_alone():
    conf = {"spark.sql.autoBroadcastJoinThreshold": -1, "spark.serializer": "my.Serializer"}
    assert not conf.keys() & plan_for(merge(APPLICATION, {"sparkConf": conf})).space.parameters.keys()


def test_locally_only_settings_that_act_there_are_searched():
    space, _ = build_space(application_of(APPLICATION, local_threads=2), {})
    assert "spark.driver.memory" in space
    assert not [key for key in space.parameters if "executor" in key or "locality" in key or "Overhead" in key]


def test_a_change_that_another_setting_voids_is_dropped():
    changes = {"spark.io.compression.codec": "zstd", "spark.io.compression.lz4.blockSize": "64k"}
    assert without_inert(PLAN.baseline, changes) == {"spark.io.compression.codec": "zstd"}
