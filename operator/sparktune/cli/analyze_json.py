"""Writes the result of `analyze` for a program."""

from sparktune.advice import Assessment
from sparktune.fleet.analysis import Fleet
from sparktune.fleet.jobs import JobReport
from sparktune.spark.documents import Json


def document(fleet: Fleet) -> Json:
    return {"jobs": list(map(_job, fleet.jobs)), "skipped": [each._asdict() for each in fleet.skipped]}


def _job(job: JobReport) -> Json:
    return {
        "name": job.name,
        **({"namespace": job.namespace} if job.namespace else {}),
        "applicationId": job.application_id,
        "runs": job.runs,
        "tasks": job.tasks,
        "seconds": _rounded(job.seconds),
        "coreHours": _rounded(job.core_hours),
        "cost": _rounded(job.cost),
        "saving": _rounded(job.saving),
        "findings": list(map(_finding, job.findings)),
        "conf": job.conf,
        "predicted": {name: _rounded(value) for name, value in job.predicted._asdict().items()},
        "notes": job.notes,
    }


def _finding(assessed: Assessment) -> Json:
    finding = assessed.finding
    return {
        "kind": finding.kind,
        "message": finding.message,
        **({} if finding.stage is None else {"stage": finding.stage}),
        "change": {} if assessed.covered else finding.change,
        "timeGain": round(assessed.time_gain, 3),
        "costGain": round(assessed.cost_gain, 3),
    }


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
