"""Tests reading measured runs as spreadsheets and data frames write them."""

import pytest

from sparktune.cli.measured_csv import read_measured
from sparktune.errors import UserError

HEADER = "workload,size,cluster,seconds,failed,spark.executor.instances,spark.memory.fraction,spark.my.batch"
CLEAN = f"{HEADER}\norders,2.5,west,1260.5,false,6,0.6,500\norders,2.5,west,93.125,true,12,0.75,\n"
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace("2.5", "2,5").replace("0.", "0,").replace("93.", "93,")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "runs.csv").write_text(text, encoding="utf-8")
        return read_measured(tmp_path / "runs.csv")[0]

    return read


@pytest.mark.parametrize(
    "saved",
    [
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        DECIMAL_COMMAS,
        DECIMAL_COMMAS.replace(";", "\t"),
        DECIMAL_COMMAS.replace("1260,5", "1.260,5"),
        DECIMAL_COMMAS.replace("1260,5", "1\u202f260,5"),
        DECIMAL_COMMAS.replace(";6;", ";6,0;"),
        CLEAN.replace("1260.5", '"1,260.5"'),
        "sep=;\n" + SEMICOLONS,
        'Runs of "orders", May\n\n' + SEMICOLONS,
        CLEAN.replace(",6,", ",6.0,").replace(",12,", ",1.2E+01,").replace("500", "500.00"),
        CLEAN.replace("false", "0.0").replace("true", "1.0"),
        CLEAN.replace("0.75,", "0.75,NA"),
    ],
)
def test_it_gives_the_same_runs_as_the_plain_file(read, saved):
    runs = read(saved)
    assert runs == read(CLEAN)
    assert [(run.seconds, run.settings["spark.executor.instances"]) for run in runs] == [(1260.5, "6"), (93.125, "12")]


def test_an_address_is_not_taken_for_a_number(read):
    assert "spark.driver.host" not in read(column(";", "spark.driver.host", "10.100.200.100"))[0].settings


def column(delimiter, name, *values):
    fixed = {"workload": "orders", "size": "1g", "cluster": "west", "seconds": "9", "failed": "no", "spark.my.a": "1"}
    rows = [fixed | {name: f'"{value}"'} for value in values]
    return "\n".join(map(delimiter.join, [rows[0], *(row.values() for row in rows)]))


@pytest.mark.parametrize(
    ("delimiter", "values", "seconds"),
    [
        (",", ["900", "1.260"], [900, 1.26]),
        (";", ["62.844", "75.125"], [62.844, 75.125]),
        (";", ["62,844", "75,125"], [62.844, 75.125]),
        (";", ["900,5", "1.260"], [900.5, 1260]),
        ("\t", ["900.5", "1,260"], [900.5, 1260]),
    ],
)
def test_a_column_settles_what_its_marks_mean(read, delimiter, values, seconds):
    assert [run.seconds for run in read(column(delimiter, "seconds", *values))] == seconds


@pytest.mark.parametrize(
    ("name", "value", "read_as"),
    [
        ("spark.executor.memory", "4096.0", "4096"),
        ("spark.executor.memory", "4,0g", "4g"),
        ("spark.sql.shuffle.partitions", "1,024", "1024"),
        ("spark.shuffle.compress", "1.0", "true"),
    ],
)
def test_a_setting_is_stored_as_spark_would_be_given_it(read, name, value, read_as):
    assert read(column(";", name, value))[0].settings[name] == read_as


@pytest.mark.parametrize(
    ("delimiter", "name", "values"),
    [
        (";", "seconds", ["900", "1.260"]),
        (";", "seconds", ["900", "1,260"]),
        (",", "seconds", ["900", "1,260"]),
        ("\t", "spark.sql.shuffle.partitions", ["200", "2.000"]),
        (",", "spark.executor.instances", ["8", "8.5"]),
    ],
)
def test_an_ambiguous_or_wrong_number_is_refused_by_line_and_value(read, delimiter, name, values):
    with pytest.raises(UserError, match=rf"line 3 .*{name}.*{values[1]}"):
        read(column(delimiter, name, *values))


def test_the_order_of_columns_and_the_form_of_accents_change_nothing(read):
    backwards = "\n".join(",".join(reversed(line.split(","))) for line in CLEAN.splitlines())
    assert repr(read(backwards)) == repr(read(CLEAN))
    assert read(CLEAN.replace("west", "ze\u0301ro")) == read(CLEAN.replace("west", "z\u00e9ro"))
