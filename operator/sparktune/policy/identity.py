"""Computes fingerprints, which tell whether the user has changed an application."""

import re

from sparktune.api.status import Fingerprint
from sparktune.spark.application import ROLES, Application
from sparktune.spark.documents import digest

# Dates, paths and names change from run to run, so only Spark's own settings with plain values count.
_SPARK_KEYS = re.compile(
    r"spark\.(sql|shuffle|memory|task|speculation|dynamicAllocation|io|scheduler|storage"
    r"|kryo|kryoserializer|reducer|rdd|broadcast|locality)\b"
)
_CHOICES = {"spark.serializer", "spark.io.compression.codec"}
_SIZES = re.compile(
    r"spark\.((yarn\.)?(driver|executor)\.(instances|cores|(pyspark\.)?memory\w*|minMemoryOverhead)"
    r"|kubernetes\.(memoryOverheadFactor|\w+\.(request|limit)\.cores)|memory\.offHeap\.\w+|task\.cpus"
    r"|dynamicAllocation\.(enabled|\w+Executors)|default\.parallelism"
    r"|sql\.(shuffle\.partitions|.*\.initialPartitionNum|files\.maxPartitionBytes|.*\.advisoryPartitionSizeInBytes))"
)
_STORED_DEFAULTS = {"spark.executor.instances": "1"} | {
    f"spark.{role}.{name}": value for role in ROLES for name, value in (("cores", "1"), ("memory", "1g"))
}
_JVM_FLAG = re.compile(r"-Xm[sn]\w+|-XX:[+-]\w+|-XX:\w+=\d\w*")
_PLAIN = re.compile(r"true|false|-?[\d.]+[a-z]{0,3}", re.I)


def fingerprint(app: Application) -> Fingerprint:
    """Digests only what the user wrote, and nothing from sparktune's catalogue, so that no upgrade changes it."""
    # The fingerprint is the same before and after Kubeflow's webhook stores its defaults.
    conf = _STORED_DEFAULTS | app.conf
    sizes = {key: value for key, value in conf.items() if _SIZES.fullmatch(key)}
    sizes |= {role: str(limit) for role in ROLES if (limit := app.pods[role].memory_limit_mib)}
    others = {key: value for key, value in conf.items() if _SPARK_KEYS.match(key) and _PLAIN.fullmatch(value)}
    others |= {key: conf[key] for key in conf.keys() & _CHOICES}
    java_options = [key for key, value in conf.items() if key.endswith("JavaOptions") and value.strip()]
    options = {key: _JVM_FLAG.findall(conf[key]) for key in java_options}
    images = [app.image, *(app.pods[role].image for role in ROLES)]
    files = [name.partition("?")[0] for name in [app.main_file, *app.libraries]]
    return Fingerprint(
        sizes=digest(sizes, 16),
        settings=digest([sizes, others, options], 16),
        code=digest([images, files, app.main_class, app.spark_version], 16),
    )
