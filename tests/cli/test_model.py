"""Tests `sparktune model` on files and local models."""

import json
import random

import pytest
import yaml
from typer.testing import CliRunner

from sparktune.cli.main import app
from sparktune.search.experience import ExperienceStore

HEADER = "workload,size,cluster,seconds,failed,load.a.1m,spark.executor.memory,spark.shuffle.compress"


def rows(count=60, workload="etl"):
    rng = random.Random(0)
    heaps = [rng.randint(1, 16) for _ in range(2000)][:count]
    return [
        f"{workload},1g,east,{50 + 200 / heap + rng.random():.3f},{str(heap == 1).lower()},0.5,{heap}g,true"
        for heap in heaps
    ]


def sparktune(*arguments):
    return json.loads(CliRunner().invoke(app, ["model", *map(str, arguments), "--json"], catch_exceptions=False).stdout)


def train(folder, text, *options, encoding="utf-8"):
    (folder / "runs.csv").write_text(text, encoding=encoding, newline="")
    return sparktune("train", folder / "runs.csv", *options)


def test_measured_runs_become_a_model_that_moves_between_places_whole(tmp_path):
    file, here = tmp_path / "model.yaml", ("--local", "--models", tmp_path / "models")
    trained = train(tmp_path, "\n".join([HEADER, *rows()]), "--output", file, "--name", "team")
    assert (trained["runs"], trained["leftOut"]) == (60, ["load.a.1m"]) and trained["agreement"] > 0.8
    assert [sparktune("import", file, *here)["added"] for _ in range(2)] == [60, 0]
    assert sparktune("export", "team", *here)["model"] == yaml.safe_load(file.read_text())

    train(tmp_path, "\n".join([HEADER, *rows(70)]), "--output", tmp_path / "more.yaml")
    assert sparktune("import", tmp_path / "more.yaml", "--name", "team", *here) == {
        "name": "team",
        "added": 10,
        "runs": 70,
    }


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_model(tmp_path):
    clean = train(tmp_path, "\n".join([HEADER, *rows(9)]))
    saved = [
        HEADER.replace("seconds", "Seconds").replace("spark.exec", "Spark.Exec"),
        *(row.replace("true", "TRUE").replace(",", ", ") for row in rows(9)),
    ]
    assert train(tmp_path, ",\r\n".join([*saved, ",,,", ""]), encoding="utf-8-sig") == clean


def test_free_text_and_secrets_stay_out_of_a_model(tmp_path):
    header = f"{HEADER},spark.my.password,spark.jdbc.url,spark.executor.extraJavaOptions,spark.my.batch"
    trained = train(tmp_path, "\n".join([header, *(f"{row},1234,db?pass=x,-Dkey=x,500" for row in rows(5))]))
    settings = ExperienceStore.read(trained["model"]["spec"]).runs[0].settings
    assert settings.keys() == {"spark.executor.memory", "spark.shuffle.compress", "spark.my.batch"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "lacks workload"),
        (HEADER.replace(",", "|"), "commas, semicolons or tabs"),
        (f"{HEADER},seconds", "two columns named seconds"),
        (HEADER, "no run"),
        (f"{HEADER}\n\netl,1g,east,fast,false,0,1g,true", "line 3"),
        (f"{HEADER}\netl,1g,east,nan,false,0,1g,true", "above zero"),
        (f"{HEADER}\netl,1g,east,9,maybe,0,1g,true", "true or false"),
        (f"{HEADER}\netl,1g,east,9,false,0,1.5g,true", "spark.executor.memory"),
        (f"{HEADER}\netl,1g,east,9,5,false,0,1g,true", "9 values for 8"),
        (f'{HEADER}\n"etl,1g', "not CSV"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, said):
    assert said in train(tmp_path, text)["error"]


def test_nothing_is_overwritten_and_an_import_pushes_no_run_out(tmp_path):
    here = "--local", "--models", tmp_path / "models"
    for name in ("a", "b"):
        train(tmp_path, "\n".join([HEADER, *rows(1200, name)]), "--output", tmp_path / name)
    sparktune("import", tmp_path / "a", *here)
    assert sparktune("import", tmp_path / "b", *here)["reason"] == "ModelFull"
    assert sparktune("export", "--output", tmp_path / "b", *here)["reason"] == "Unwritable"
    assert sparktune("export", *here)["model"] == yaml.safe_load((tmp_path / "a").read_text())
    assert [sparktune("export", name, *here)["reason"] for name in ("other", "../a")] == ["NotFound", "InvalidName"]
