"""What is kept out of stored text, and out of printed manifests."""

import base64
import html
import json
import shlex
import time
from urllib.parse import quote, quote_plus

import pytest

from sparktune.backends.kubeflow import Kubeflow
from sparktune.safety.redaction import Redactor, mask_manifest, mask_text
from sparktune.spark.documents import merge
from testbed.simulation import APPLICATION, plan_for


@pytest.mark.parametrize(
    "changes",
    [
        {"sparkConf": {"spark.hadoop.fs.s3a.secret.key": "s3cr3t-value"}},
        {"hadoopConf": {"fs.azure.account.key.store.dfs": "s3cr3t-value"}},
        {"sparkConf": {"spark.url": "jdbc:postgresql://db/x?user=a&password=s3cr3t-value&ssl=true"}},
        {"sparkConf": {"spark.url": "postgres://me:s3cr3t-value@db/x"}},
        {"driver": {"javaOptions": "-Xss4m -Djavax.net.ssl.trustStorePassword=s3cr3t-value"}},
        {"arguments": ["--db-password", "s3cr3t-value"]},
        {"arguments": ["--api-key=s3cr3t-value"]},
        {"arguments": ["https://store/x?sv=1&sig=s3cr3t-value"]},
        {"executor": {"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "s3cr3t-value"}]}},
    ],
)
def test_secrets_are_masked_in_manifests_and_in_text(changes):
    spec = merge(APPLICATION, changes)
    assert "s3cr3t" not in str(mask_manifest(spec))
    assert Redactor(spec)("denied for s3cr3t-value here") == "denied for *** here"
    assert mask_manifest(spec)["image"] == APPLICATION["image"]


def test_a_message_quotes_no_free_form_conf_value_whatever_its_name():
    assert Redactor({"sparkConf": {"spark.innocent": "AKIA12345678"}})("bad AKIA12345678") == "bad ***"


def container(**fields):
    return [{"name": "helper", **fields}]


def env(secret):
    return [{"name": "COLOUR", "value": secret}]


PLACES = {
    "positional": lambda s: {"arguments": ["/in", s]},
    "after a flag": lambda s: {"arguments": ["--colour", s]},
    "after -p": lambda s: {"arguments": ["-p", s]},
    "joined to -p": lambda s: {"arguments": [f"-p{s}"]},
    "after =": lambda s: {"arguments": [f"--db-pw={s}"]},
    "after two =": lambda s: {"arguments": [f"--conf=colour={s}"]},
    "in a list": lambda s: {"arguments": [f"admin,{s},other"]},
    "in a pair": lambda s: {"arguments": ["-u", f"admin:{s}"]},
    "in an Oracle login": lambda s: {"arguments": [f"scott/{s}@db"]},
    "in JSON": lambda s: {"arguments": [json.dumps({"colour": s})]},
    "in a query": lambda s: {"arguments": [f"https://db/x?colour={s}&a=b"]},
    "env": lambda s: {"driver": {"env": env(s)}},
    "envVars": lambda s: {"executor": {"envVars": {"COLOUR": s}}},
    "overrides' env": lambda s: {"env": {"COLOUR": s}},
    "sidecar": lambda s: {"driver": {"sidecars": container(args=[s])}},
    "init script": lambda s: {"driver": {"initContainers": container(command=["sh", "-c", f"mysql -p{s} db"])}},
    "script's flag": lambda s: {"driver": {"initContainers": container(args=[f"login --as {s} now"])}},
    "template": lambda s: {"executor": {"template": {"spec": {"containers": container(env=env(s))}}}},
    "executorEnv": lambda s: {"sparkConf": {"spark.executorEnv.COLOUR": s}},
    "driverEnv": lambda s: {"sparkConf": {"spark.kubernetes.driverEnv.COLOUR": s}},
    "appMasterEnv": lambda s: {"sparkConf": {"spark.yarn.appMasterEnv.COLOUR": s}},
    "javaOptions": lambda s: {"driver": {"javaOptions": f"-Xss4m -Dcolour={s}"}},
    "extraJavaOptions": lambda s: {"sparkConf": {"spark.executor.extraJavaOptions": f"-Dcolour='{s}' -Xss4m"}},
    "conf": lambda s: {"sparkConf": {"spark.shop.colour": s}},
    "hadoopConf": lambda s: {"hadoopConf": {"shop.colour": s}},
    "repository": lambda s: {"deps": {"repositories": [f"https://{s}@repo/maven"]}},
    "signed jar": lambda s: {"deps": {"jars": [f"https://repo/a.jar?colour={s}"]}},
}


@pytest.mark.parametrize("secret", ["Tr0ub4dor-3", "swordfish", "zq7", "oak", "4821"])
@pytest.mark.parametrize("place", PLACES)
def test_a_value_is_secret_whatever_its_name_length_or_place(place, secret):
    spec = merge(APPLICATION, PLACES[place](secret))
    assert Redactor(spec)(f"Login with '{secret}' was denied.") == "Login with '***' was denied."
    assert secret not in json.dumps(mask_manifest(spec))


ECHOES = {
    "url": lambda s: quote(s, safe=""),
    "url twice": lambda s: quote(quote(s)),
    "form": quote_plus,
    "json": json.dumps,
    "json twice": lambda s: json.dumps(json.dumps(s)),
    "go": lambda s: json.dumps(s).replace("&", "\\u0026"),
    "python": repr,
    "bytes": lambda s: repr(s.encode())[1:],
    "shell": shlex.quote,
    "html": html.escape,
    "upper case": str.upper,
    "base64": lambda s: base64.b64encode(s.encode()).decode(),
}


@pytest.mark.parametrize("secret", ["p@ss w/o&r'd\"x\\ny+%41", "one\ntwo  six", "ab€cd/ef=gh"])
@pytest.mark.parametrize("echo", ECHOES)
def test_an_escaped_echo_is_masked(echo, secret):
    cleaned = Redactor({"arguments": [secret]})(f"Refused {ECHOES[echo](secret)} today")
    assert cleaned.replace("'", "").replace('"', "").replace("\\", "") == "Refused *** today"


@pytest.mark.parametrize(
    ("arguments", "text", "cleaned"),
    [
        (["a", "on", "1"], "Lost task 1.0 on a stage: Exception 137", "Lost task 1.0 *** *** stage: Exception 137"),
        (["data", ",", ""], "The database is down, so data is late", "The database is down, so *** is late"),
        (["select id from t where x is not null"], "Table is not found", "Table is not found"),
        (["jdbc:postgresql://db1/x?user=me"], "org.postgresql.Error: no user", "org.postgresql.Error: no user"),
        (["zq7"], "GET /?x%3Dzq7%26y, or -pzq7", "GET /?x%3D***%26y, or -p***"),
        (["Tr0ub4dor-3"], "userTr0ub4dor-3x", "user***x"),
        (["abcd1234", "1234wxyz"], "got abcd1234wxyz", "got ***"),
        (["Tr0ub4dor-3-and-more"], "got Tr0ub4do... and Tr0ub4dor-3-a", "got ***... and ***"),
        (["s3cr%40t%21"], "got s3cr@t!", "got ***"),
        (["-----BEGIN\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n"], "bad line kqhkiG9w0BAQEF", "bad line ***"),
        ([4821, True], "got 4821 and true", "got *** and ***"),
    ],
)
def test_values_are_masked_and_the_message_stays_readable(arguments, text, cleaned):
    assert Redactor({"arguments": arguments})(text) == cleaned


def test_tunable_settings_stay_in_a_message():
    conf = {"spark.sql.shuffle.partitions": "4000", "spark.driver.extraJavaOptions": "-XX:+UseG1GC -Xss4m"}
    text = "4000 partitions with -XX:+UseG1GC"
    assert Redactor({"sparkConf": conf})(text) == text


def test_an_override_is_masked_once_the_trial_has_its_name():
    overrides = {"arguments": ["--login=q${trial}z"], "env": {"COLOUR": "k9${trial}", "NAME": "${trial}"}}
    redact = Kubeflow(APPLICATION).redactor(plan_for(workload={"trialOverrides": overrides}))
    assert redact("The trial used qjob-0a1b2c-3z and k9job-0a1b2c-3.") == "The trial used *** and ***."


def test_shortening_a_message_uncovers_no_secret():
    secret = "Zx9" * 400
    assert Redactor({"arguments": [secret]})(f"{secret} " * 9) == "*** *** *** ***"


def test_the_largest_spec_and_line_are_cleaned_quickly():
    started = time.process_time()
    spec = {"arguments": [f"--k{n}=v{n}x" for n in range(5000)] + ["a=" * 20_000, "/a" * 20_000 + "!", "\\" * 20_000]}
    assert Redactor(spec)("v7x " + "a" * 2**24).startswith("***")
    assert mask_manifest(spec)["arguments"][7] == "--k7=***"
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    "arguments",
    [
        ["--input", "s3a://lake/sales/day=2030-01-01/*.parquet", "--output=/data/out_v2", "-v"],
        ["2030-01-01", "12:30", "2030-01-01T12:30:00Z", "--dry-run", "false", "day=2030-01-01"],
        ["--iterations", "20", "--rate=0.85", "--size", "512m", "jdbc:postgresql://db:5432/sales"],
    ],
)
def test_plainly_harmless_arguments_are_printed(arguments):
    assert mask_manifest({"arguments": arguments}) == {"arguments": arguments}


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["--dbpass", "2030-01-01", "--db-pw=/a/b", "--pin", "12"], ["--dbpass", "***", "--db-pw=***", "--pin", "***"]),
        (["-p", "true", "-psesame", "--password", "--sesame"], ["-p", "***", "-p***", "--password", "***"]),
        (["4821", "20300101", "c2VzYW1l==", "open=sesame", "--Zx9Qk2"], ["***"] * 5),
        (["https://hooks.example/T0/Zx9Qk2LmP0aa", "/JalrXUtnFEMI/K7MDENG", "https://me:pw@db"], ["***"] * 3),
    ],
)
def test_other_arguments_are_not_printed(arguments, shown):
    assert mask_manifest({"arguments": arguments}) == {"arguments": shown}


def test_a_telling_name_masks_a_harmless_looking_value():
    values = {"DB_PW": "12", "DBPASS": "/a/b", "CARD_PIN": 123, "DAY": "2030-01-01"}
    assert mask_manifest({"envVars": values})["envVars"] == dict.fromkeys(values, "***") | {"DAY": "2030-01-01"}


def test_sparks_own_settings_and_the_names_of_things_are_printed():
    package = "org.apache.hadoop:hadoop-auth:3.3.4"
    conf = {
        "spark.sql.shuffle.partitions": "4000",
        "spark.shuffle.sort.bypassMergeThreshold": "200",
        "spark.io.compression.codec": "zstd",
        "spark.executor.extraJavaOptions": "-XX:+UseG1GC -XX:MaxGCPauseMillis=2000 -Xss4m",
        "spark.sql.broadcastTimeout": "36000",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "86400s",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.kubernetes.container.image": "registry:5000/token-jobs:v2",
        "spark.jars.packages": f"{package},com.google.auth:google-auth-library-credentials:1.2.0",
    }
    deps = {"packages": [package], "repositories": ["https://auth:8443/maven"], "jars": ["abfss://jars@lake/a.jar"]}
    spec = merge(APPLICATION, {"image": "shop/auth:latest", "sparkConf": conf, "deps": deps})
    assert mask_manifest(spec) == spec
    assert Redactor({"deps": deps})(f"unresolved: {package}") == f"unresolved: {package}"


@pytest.mark.parametrize("text", ["DB_PW=sesame", "--dbpass sesame", "password:sesame", '{"pin": "sesame"}'])
def test_text_from_no_known_manifest_loses_what_looks_like_a_secret(text):
    assert mask_text(text).replace('"***"', "***") == text.replace('"sesame"', "***").replace("sesame", "***")
