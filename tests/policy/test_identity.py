"""Stored digests must mean the same in every release, or an upgrade would reset every policy."""

import pytest

from sparktune.api.policy import PolicySpec
from sparktune.policy import machine
from sparktune.policy.identity import fingerprint
from sparktune.policy.migrations import first_fingerprint, migrate
from sparktune.spark.catalogue import CATALOGUE, Setting
from sparktune.spark.documents import merge
from testbed.production import Production, Ran
from testbed.simulation import APPLICATION, application_of

OWN = application_of(APPLICATION)


def test_digests_keep_their_values_as_the_catalogue_grows(monkeypatch):
    monkeypatch.setitem(CATALOGUE, "spark.sql.new", Setting("spark.sql.new", "flag", default="true"))
    assert fingerprint(application_of(APPLICATION)).model_dump() == {
        "sizes": "99499e2ca7585a51",
        "settings": "b0b37ce3795baafa",
        "code": "601454f71573fbc1",
    }
    assert machine.policy_key(PolicySpec.parse({"selector": {}})) == "89c2a2a1db1c"


@pytest.mark.parametrize(
    ("changes", "stored"),
    [
        ({}, "af6287c993047a97"),
        (
            {
                "mainApplicationFile": "a.py",
                "sparkVersion": "4.3.0",
                "sparkConf": {"spark.speculation": "true", "spark.sql.shuffle.partitions": "64"},
                "driver": {"javaOptions": "-Dx=1"},
            },
            "a01423db73077a2a",
        ),
        (
            {
                "mainApplicationFile": "a.py",
                "dynamicAllocation": {"enabled": True, "maxExecutors": 9},
                "executor": {
                    "memoryLimit": "9g",
                    "coreLimit": "3",
                    "initContainers": [
                        {"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}
                    ],
                },
            },
            "cdfb62abcd0ec527",
        ),
    ],
)
def test_the_first_releases_fingerprints_are_recognised(changes, stored):
    assert first_fingerprint(application_of(merge(APPLICATION, changes))) == stored


@pytest.mark.parametrize(
    ("changes", "differs"),
    [
        ({"arguments": ["2030-01-01"], "sparkConf": {"spark.etl.day": "1", "spark.eventLog.dir": "/a"}}, set()),
        ({"image": "spark:next"}, {"code"}),
        ({"deps": {"jars": ["local:///b.jar"]}}, {"code"}),
        ({"sparkConf": {"spark.plugins": "a.Plugin"}}, {"code"}),
        ({"sparkConf": {"spark.shuffle.compress": "false"}}, {"settings"}),
        ({"executor": {"javaOptions": "-Xms4g"}}, {"settings"}),
        ({"executor": {"instances": 5}}, {"settings", "sizes"}),
    ],
)
def test_what_an_edit_counts_as(changes, differs):
    assert {
        name for name, _ in set(fingerprint(OWN)) - set(fingerprint(application_of(merge(APPLICATION, changes))))
    } == differs


def test_a_history_of_the_first_release_keeps_its_size_before_and_after_it_is_migrated():
    production = Production(APPLICATION, objective={"deadline": "1000s"}, limits={"cores": 81, "memory": "1Ti"})
    held = [production.run(lambda app: Ran(9000 / app.executors)) for _ in range(8)][-1].settings
    history = production.history
    current = history.model_copy(deep=True)
    for holder in (history.progress, history.decision, *history.runs):
        holder.fingerprint, holder.sizes, holder.code = first_fingerprint(OWN), None, None
    assert held and machine.choice_for(history.decision, history.progress.policy_key, OWN).settings == held
    migrate(history, application_of(merge(APPLICATION, {"executor": {"instances": 5}})))
    assert history.progress.sizes is None
    migrate(history, OWN)
    assert history == current
