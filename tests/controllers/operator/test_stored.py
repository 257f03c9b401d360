"""The operator takes up what earlier releases left in a cluster."""

import json

import pytest

from sparktune.api.base import name_stem
from tests.api.test_formats import VERSIONS, holds, resources


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_the_crds_keep_every_field_and_a_stored_job_gives_its_result_again(team, operator, folder):
    operator.kill()
    stored, uids = resources(folder), {}
    try:
        for resource in stored:
            text = json.dumps(resource)
            for old, new in uids.items():
                text = text.replace(old, new)
            manifest = json.loads(text)
            old_uid, old_name = manifest["metadata"].pop("uid"), manifest["metadata"]["name"]
            made = json.loads(team.kubectl("create", "-f", "-", "-o", "json", given=json.dumps(manifest)))
            if "status" in manifest:
                patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": manifest["status"]})]
                made = json.loads(team.kubectl("patch", resource["kind"], old_name, *patch, "-o", "json"))
            assert holds(made, manifest)
            if resource["kind"] in ("SparkTuningJob", "SparkTuningPolicy"):
                # Children bear their owner's UID, and a job's are named after it.
                new_uid = made["metadata"]["uid"]
                uids |= {old_uid: new_uid, name_stem(old_name, old_uid): name_stem(old_name, new_uid)}
    finally:
        operator.start()
    [job] = [each for each in stored if each["kind"] == "SparkTuningJob"]
    name, launched = job["metadata"]["name"], team.spark.serve(team.name, None)
    team.kubectl("patch", "stj", name, "--type=merge", "-p", '{"spec": {"output": {"configMap": "again"}}}')
    status = team.finished(name)
    assert (status["gain"], status["changes"], launched) == (job["status"]["gain"], job["status"]["changes"], [])
    assert team.config_map("again")["data"]
