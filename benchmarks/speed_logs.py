"""Makes event logs for analyze_speed.py by multiplying a few real Spark runs.

The events are Spark's own. A copy differs from its run only in ids, names and points in time, so the logs compress
better than real ones do, and no cluster is behind their executors: the runs are local.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import zstandard

TASK_END = b'{"Event":"SparkListenerTaskEnd"'
_TIME = re.compile(rb'(?<=":)\d{13}(?=[,}])')
_ID = re.compile(
    rb'("(?:Stage ID|Job ID|Task ID|RDD ID|executionId|rootExecutionId)":'
    rb'|"spark\.sql\.execution\.(?:root\.)?id":")(\d+)'
    rb'|("(?:Stage|Parent) IDs":\[)([\d,]+)'
)


def query(spark):
    orders = spark.range(0, 400_000, 1, 48).selectExpr("id % 5000 AS customer", "id % 97 AS amount")
    customers = spark.range(0, 5000, 1, 8).selectExpr("id AS customer", "id % 25 AS nation")
    orders.join(customers.hint("merge"), "customer").groupBy("nation").sum("amount").orderBy("nation").collect()


def etl(spark):
    with tempfile.TemporaryDirectory() as folder:
        spark.range(0, 200_000, 1, 64).selectExpr("id", "md5(string(id)) AS text").write.parquet(f"{folder}/in")
        spark.read.parquet(f"{folder}/in").repartition(96).write.parquet(f"{folder}/out")


def iterative(spark):
    points = spark.range(0, 100_000, 1, 32).selectExpr("id % 10 AS k", "rand(1) AS x").cache()
    for step in range(5):
        points.where(f"x > {step / 10}").groupBy("k").avg("x").collect()


def word_count(spark):
    words = spark.sparkContext.parallelize(range(50_000), 24).map(lambda n: (n % 1000, 1))
    words.reduceByKey(lambda a, b: a + b, 16).count()


JOBS = (query, etl, iterative, word_count)


def run_jobs(folder):
    from pyspark.sql import SparkSession

    conf = {"enabled": "true", "dir": folder, "compress": "false", "rolling.enabled": "false"}
    for job in JOBS:
        builder = SparkSession.builder.master("local[2]").appName(job.__name__)
        builder.config(map={f"spark.eventLog.{key}": value for key, value in conf.items()})
        builder.config(map={"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"})
        with builder.getOrCreate() as spark:
            job(spark)


@contextmanager
def _whole(folder):
    """Fills a folder under another name, so that the cache never holds half of one."""
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    draft.rename(folder)


def real_runs(cache):
    if not (folder := cache / "runs").exists():
        with _whole(folder) as draft:
            subprocess.run([sys.executable, __file__, draft], check=True, capture_output=True)
    return [path.read_bytes() for path in sorted(folder.glob("local-*"))]


class Template:
    """Holds a text with its numbers cut out, so that a copy with other numbers is made by one formatting."""

    def __init__(self, text, shift_ids):
        def cut(match):
            if match["time"]:
                self._numbers.append((int(match[0]), True))
                return b"%d"
            numbers = (match[3] or match[5]).split(b",")
            self._numbers += [(int(number), False) for number in numbers]
            return (match[2] or match[4]) + b",".join([b"%d"] * len(numbers))

        self._numbers = []
        pattern = b"(?P<time>" + _TIME.pattern + b")" + (b"|" + _ID.pattern if shift_ids else b"")
        self._text = re.sub(pattern, cut, text.replace(b"%", b"%%"))
        times = [number for number, is_time in self._numbers if is_time]
        self.start, self.duration = min(times), max(times) - min(times)
        self.ids = 1 + max((number for number, is_time in self._numbers if not is_time), default=0)

    def fill(self, start, first_id=0):
        shift = start - self.start
        return self._text % tuple(number + (shift if is_time else first_id) for number, is_time in self._numbers)


def open_log(path, mode):
    return zstandard.open(path, mode) if path.suffix == ".zstd" else path.open(mode)


def many(cache, runs, count, suffix=""):
    """Returns a folder of `count` logs, in which each job has about ten runs, an hour apart."""
    if not (folder := cache / f"many-{count}{suffix}").exists():
        templates = [Template(run, shift_ids=False) for run in runs]
        with _whole(folder) as draft:
            for number in range(count):
                template, identity = templates[number % len(runs)], f"spark-{number:032x}"
                text = re.sub(rb"local-\d{13}", identity.encode(), template.fill(template.start + number * 3_600_000))
                # Digits in a name would be taken for a date or an id, and the jobs for one.
                team = str(number // (10 * len(runs))).translate(str.maketrans("0123456789", "klmnpqrstv")).encode()
                with open_log(draft / f"{identity}{suffix}", "wb") as file:
                    file.write(re.sub(rb'"(App Name|spark\.app\.name)":"', rb"\g<0>%s_" % team, text))
    return folder


def huge(cache, runs, tasks, suffix=""):
    """Returns a folder with the log of one application that runs the jobs in turn until it has `tasks` tasks."""
    if not (folder := cache / f"huge-{tasks}{suffix}").exists():
        heads, bodies, ends = zip(*map(_split, runs), strict=True)
        templates, end = [Template(body, shift_ids=True) for body in bodies], Template(ends[0], shift_ids=False)
        identity = re.search(rb"local-\d{13}", heads[0])[0].decode()
        with _whole(folder) as draft, open_log(draft / f"{identity}{suffix}", "wb") as file:
            file.write(heads[0])
            now, first_id, written = templates[0].start, 0, 0
            while written < tasks:
                for template, body in zip(templates, bodies, strict=True):
                    file.write(template.fill(now, first_id))
                    now, first_id = now + template.duration + 100, first_id + template.ids
                    written += body.count(TASK_END)
            file.write(end.fill(now))
    return folder


def body_bytes(runs):
    """Says how much one turn of all jobs adds to a huge log."""
    return sum(len(_split(run)[1]) for run in runs)


def _split(run):
    first = re.search(rb'^\{"Event":"[\w.]*SparkListener(SQLExecutionStart|JobStart)"', run, re.M).start()
    last = run.rindex(b'{"Event":"SparkListenerApplicationEnd"')
    return run[:first], run[first:last], run[last:]


if __name__ == "__main__":
    run_jobs(sys.argv[1])
