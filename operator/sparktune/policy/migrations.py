"""Brings a history that 0.1.0 stored up to date. Its fingerprints can be recognised only from the application."""

import re
from dataclasses import replace

from sparktune.api.history import HistorySpec
from sparktune.policy.identity import fingerprint
from sparktune.spark.application import ROLES, Application
from sparktune.spark.documents import digest
from sparktune.spark.footprint import footprint
from sparktune.spark.parameters import CONDITIONS

# These are the settings in the catalogue of 0.1.0, with their defaults.
_DEFAULTS = {
    "executor.instances": "1",
    "dynamicAllocation.maxExecutors": None,
    "executor.cores": "1",
    "executor.memory": "1g",
    "executor.memoryOverhead": None,
    "executor.memoryOverheadFactor": None,
    "driver.cores": "1",
    "driver.memory": "1g",
    "driver.memoryOverhead": None,
    "driver.memoryOverheadFactor": None,
    "memory.fraction": "0.6",
    "memory.storageFraction": "0.5",
    "default.parallelism": None,
    "sql.shuffle.partitions": "200",
    "sql.files.maxPartitionBytes": "128m",
    "sql.adaptive.enabled": "true",
    "sql.adaptive.advisoryPartitionSizeInBytes": "64m",
    "sql.autoBroadcastJoinThreshold": "10m",
    "sql.inMemoryColumnarStorage.compressed": "true",
    "serializer": "org.apache.spark.serializer.JavaSerializer",
    "io.compression.codec": "lz4",
    "io.compression.lz4.blockSize": "32k",
    "shuffle.compress": "true",
    "shuffle.spill.compress": "true",
    "shuffle.file.buffer": "32k",
    "reducer.maxSizeInFlight": "48m",
    "rdd.compress": "false",
    "broadcast.blockSize": "4m",
    "locality.wait": "3s",
    "broadcast.compress": "true",
    "kryo.unsafe": "true",
    "kryoserializer.buffer": "64k",
    "kryoserializer.buffer.max": "64m",
    "shuffle.sort.bypassMergeThreshold": "200",
    "sql.adaptive.coalescePartitions.enabled": "true",
    "sql.adaptive.coalescePartitions.parallelismFirst": "true",
    "sql.adaptive.skewJoin.enabled": "true",
    "sql.execution.arrow.maxRecordsPerBatch": "10000",
    "sql.files.openCostInBytes": "4m",
    "sql.inMemoryColumnarStorage.batchSize": "10000",
    "sql.join.preferSortMergeJoin": "true",
    "sql.parquet.columnarReaderBatchSize": "4096",
}
_SPARK_KEYS = re.compile(r"spark\.(sql|shuffle|memory|task|speculation|dynamicAllocation|io|scheduler|storage)\b")
_PLAIN = re.compile(r"true|false|-?[\d.]+[a-z]{0,3}", re.I)


def migrate(history: HistorySpec, app: Application) -> None:
    """Does nothing unless 0.1.0 stored the history, and `app` is the user's application that it describes."""
    progress = history.progress
    if progress.sizes or not progress.fingerprint or progress.fingerprint != first_fingerprint(app):
        return
    old, new = progress.fingerprint, fingerprint(app)
    for holder in (progress, history.decision, *history.runs):
        if holder and holder.fingerprint == old:
            holder.fingerprint, holder.sizes, holder.code = new.settings, new.sizes, new.code


def first_fingerprint(app: Application) -> str:
    """Returns one digest of settings and code together, exactly as 0.1.0 made it."""
    settings = {f"spark.{key}": app.conf.get(f"spark.{key}", default) for key, default in _DEFAULTS.items()}
    for key in ("spark.default.parallelism", *(f"spark.{role}.memoryOverheadFactor" for role in ROLES)):
        settings[key] = app.value(key)
    if [int(part) for part in re.findall(r"\d+", str(app.spark_version or ""))[:2]] >= [4, 3]:
        settings["spark.rdd.compress"] = app.conf.get("spark.rdd.compress", "true")
    others = {key: value for key, value in app.conf.items() if _SPARK_KEYS.match(key) and _PLAIN.fullmatch(value)}
    images = [app.image, *(app.pods[role].image for role in ROLES)]
    code = [app.main_file.partition("?")[0], app.main_class, app.spark_version]
    # That release did not count an init container that stays on as a sidecar.
    pods = {
        role: replace(pod, sidecars=[each for each in pod.sidecars if each.get("restartPolicy") != "Always"])
        for role, pod in app.pods.items()
    }
    size = footprint(replace(app, pods=pods))
    return digest([settings, others, images, code, size, CONDITIONS["ownJavaOptions"](app)], 16)
