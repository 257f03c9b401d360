"""What earlier releases stored must open whole. Each folder is one format version, as that release wrote it."""

import json
from pathlib import Path

import pytest
import yaml

from sparktune import files
from sparktune.api.base import FORMAT_VERSION
from sparktune.api.crds import definitions
from sparktune.api.history import HistorySpec
from sparktune.api.job import JobSpec
from sparktune.api.policy import PolicySpec, PolicyStatus
from sparktune.api.status import JobStatus
from sparktune.api.trial import TrialSpec, TrialStatus
from sparktune.cli import local_store
from sparktune.errors import UserError
from sparktune.policy.states import describe
from sparktune.search.experience import ExperienceStore
from sparktune.servers.loop import ControlState

VERSIONS = [Path(__file__).with_name("formats") / str(version) for version in range(1, FORMAT_VERSION + 1)]
PARTS = {
    "SparkTuningJob": {"spec": JobSpec, "status": JobStatus},
    "SparkTuningTrial": {"spec": TrialSpec, "status": TrialStatus},
    "SparkTuningPolicy": {"spec": PolicySpec, "status": PolicyStatus},
    "SparkTuningHistory": {"spec": HistorySpec},
}
pytestmark = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def resources(folder):
    return list(yaml.safe_load_all((folder / "resources.yaml").read_text()))


def holds(read, stored):
    """A later release may add fields, and may drop none."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_resources_open_whole(folder):
    stored = resources(folder)
    assert {each["kind"] for each in stored} >= PARTS.keys()
    for resource in stored:
        for part, model in PARTS.get(resource["kind"], {}).items():
            assert holds(model.model_validate(resource[part]).document(), resource[part])


def test_a_stored_history_is_in_the_state_that_it_showed(folder):
    stored = resources(folder)
    policies = {each["metadata"]["name"]: each["spec"] for each in stored if each["kind"] == "SparkTuningPolicy"}
    histories = [each for each in stored if each["kind"] == "SparkTuningHistory"]
    assert histories
    for each in histories:
        policy = PolicySpec.parse(policies[each["metadata"]["labels"]["sparktune.dev/policy"]])
        history = HistorySpec.model_validate(each["spec"])
        assert describe(history, policy) == (history.state, history.message)


def test_renamed_fields_of_a_history_keep_their_stored_names(folder):
    stored = {"fruitless": 3, "harms": 1, "resting": True, "backTo": "Own", "strike": 7, "reprovingSince": 6}
    spec = next(each["spec"] for each in resources(folder) if each["kind"] == "SparkTuningHistory")
    progress = HistorySpec.model_validate(spec | {"progress": stored}).progress
    assert (progress.steps_without_gain, progress.regressions, progress.converged) == (3, 1, True)
    assert (progress.rollback_to, progress.last_bad_run, progress.revalidating_since) == ("Own", 7, 6)
    assert holds(progress.document(), stored)
    [crd] = [
        each["spec"]
        for each in definitions([("example.org", "Run")])
        if each["spec"]["names"]["kind"] == "SparkTuningHistory"
    ]
    schema = crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["progress"]
    assert stored.keys() <= schema["properties"].keys()


def test_models_open_whole(folder):
    [in_cluster] = [each["spec"] for each in resources(folder) if each["kind"] == "SparkTuningModel"]
    assert len(ExperienceStore.read(in_cluster).runs) == in_cluster["runs"] > 0
    local = local_store.read_model(folder / "model.json")
    assert len(local.runs) == json.loads((folder / "model.json").read_text())["runs"] > 0


@pytest.mark.parametrize(("name", "model"), [("state.json", local_store.State), ("control.state.json", ControlState)])
def test_state_opens_whole_and_a_later_format_is_named(folder, tmp_path, name, model):
    stored = json.loads((folder / name).read_text())
    assert holds(files.read_stored(folder / name, model, FORMAT_VERSION, "").document(), stored)
    (tmp_path / name).write_text(json.dumps({"formatVersion": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="later release"):
        files.read_stored(tmp_path / name, model, FORMAT_VERSION, "")
