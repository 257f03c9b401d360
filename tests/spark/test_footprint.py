import pytest

from sparktune.errors import UserError
from sparktune.spark import units
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.documents import merge
from sparktune.spark.footprint import Resources, footprint
from testbed.simulation import APPLICATION, application_of

PYTHON = {"mainApplicationFile": "local:///job.py"}


def app(changes):
    return application_of(merge(APPLICATION, changes))


@pytest.mark.parametrize(
    ("changes", "mib"),
    [
        ({"executor": {"memory": "1g"}}, 1408),
        ({}, 4505),
        ({"type": "Python"}, 4505),
        (PYTHON, 5734),
        (
            PYTHON
            | {
                "sparkConf": {
                    "spark.memory.offHeap.enabled": True,
                    "spark.memory.offHeap.size": "1g",
                    "spark.executor.pyspark.memory": "512m",
                }
            },
            7270,
        ),
        ({"sparkConf": {"spark.memory.offHeap.size": "1g", "spark.executor.pyspark.memory": "512m"}}, 4505),
        ({"executor": {"memory": "4G", "memoryOverhead": "100"}}, 4196),
        ({"sparkConf": {"spark.executor.memory": "16g"}}, 4505),
        ({"sparkConf": {"spark.yarn.executor.memoryOverhead": "1g"}}, 5120),
        ({"memoryOverheadFactor": "0.5"}, 6144),
        ({"memoryOverheadFactor": "0.5", "sparkConf": {"spark.kubernetes.memoryOverheadFactor": 0.25}}, 5120),
        ({"sparkConf": {"spark.executor.minMemoryOverhead": "1g"}}, 5120),
        ({"sparkVersion": "3.5.1", "sparkConf": {"spark.executor.minMemoryOverhead": "1g"}}, 4505),
        ({"executor": {"sidecars": [{"name": "s", "resources": {"limits": {"memory": "100Mi"}}}]}}, 4605),
    ],
)
def test_executor_memory(changes, mib):
    assert footprint(app(changes)).executor.requests.memory_mib == mib


def test_the_total_follows_requests_and_the_most_executors():
    dynamic = {"executor": {"coreRequest": "500m"}, "dynamicAllocation": {"enabled": True, "maxExecutors": 10}}
    assert footprint(app(dynamic)).total == Resources(6, 2432 + 45050)


def test_a_size_that_spark_would_refuse_is_named():
    with pytest.raises(UserError, match=r"spark\.executor\.memory"):
        footprint(app({"executor": {"memory": "1.5g"}}))


@pytest.mark.parametrize(
    ("key", "given", "written"),
    [
        ("spark.sql.files.maxPartitionBytes", 134217728, "128m"),
        ("spark.sql.files.maxPartitionBytes", "1GB", "1024m"),
        ("spark.shuffle.file.buffer", 64, "64k"),
        ("spark.broadcast.blockSize", "8192", "8m"),
        ("spark.executor.memory", "2Gi", "2048m"),
        ("spark.locality.wait", 500, "500ms"),
        ("spark.shuffle.compress", "TRUE", "true"),
        ("spark.shuffle.compress", False, "false"),
    ],
)
def test_values_are_read_as_spark_does_and_written_with_a_suffix(key, given, written):
    assert CATALOGUE[key].write(CATALOGUE[key].read(given)) == written


def test_durations():
    assert units.duration_seconds("1h30m") == 5400
    assert [units.duration_text(seconds) for seconds in (12.34, 125, 7300)] == ["12.3s", "2m05s", "2h01m"]


def node(cpu, labels=None, taints=()):
    return {
        "metadata": {"labels": labels},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": {"cpu": cpu, "memory": "64Gi"}},
    }


def quota(hard, **more):
    return {"metadata": {"name": "team"}, "spec": {"hard": hard, **more}}


def limit_range(**rule):
    return Capacity(limit_ranges=[{"spec": {"limits": [{"type": "Container", **rule}]}}])


GPU = {"key": "gpu", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("capacity", "changes", "constraint_violation"),
    [
        (Capacity(), {}, None),
        (Capacity([node("1900m")]), {}, "no node can hold the executor"),
        (Capacity([node(1), node(8, taints=[GPU])]), {}, "no node"),
        (Capacity([node(1), node(8, taints=[GPU])]), {"executor": {"tolerations": [{"operator": "Exists"}]}}, None),
        (Capacity([node(1, {"pool": "a"}), node(8)]), {"nodeSelector": {"pool": "a"}}, "no node"),
        (Capacity([node(1)]), {"nodeSelector": {"pool": "scaled-to-zero"}}, None),
        (Capacity(quotas=[quota({"requests.cpu": 9, "pods": 5})]), {}, None),
        (Capacity(quotas=[quota({"pods": 4})]), {}, "too little pods"),
        (Capacity(quotas=[quota({"limits.memory": "16Gi"})]), {}, "too little limits.memory"),
        (Capacity(quotas=[quota({"pods": 0}, scopes=["BestEffort"])]), {}, None),
        (limit_range(max={"memory": "4Gi"}), {}, "over the maximum"),
        (limit_range(min={"memory": "3Gi"}), {}, "under the minimum"),
        (limit_range(default={"cpu": "1"}), {}, "CPU limit would be 1"),
        (limit_range(maxLimitRequestRatio={"cpu": 2}), {"executor": {"coreLimit": "5"}}, "2 times"),
    ],
)
def test_what_a_cluster_can_hold(capacity, changes, constraint_violation):
    found = capacity.limits_for(app(changes)).constraint_violation(footprint(app(changes)))
    assert constraint_violation in found if constraint_violation else found is None


def test_a_quota_that_others_use_is_a_shortage_and_not_an_objection():
    room = Capacity(quotas=[quota({"cpu": 20}) | {"status": {"used": {"cpu": 5}}}]).limits_for(app({}))
    size = footprint(app({}))
    assert (room.constraint_violation(size), room.shortage(size, [])) == (None, None)
    assert "too little cpu" in room.shortage(size, [size])
