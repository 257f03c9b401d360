"""Keeps the analysis's advice for a job. It is replaced only when it has really changed."""

import math
from dataclasses import replace

from sparktune import safety
from sparktune.advice import Advisor
from sparktune.analysis.findings.base import Job
from sparktune.analysis.model.stage_model import StageModel
from sparktune.api.history import Advice, HistorySpec
from sparktune.api.policy import PolicySpec
from sparktune.policy.config import CONFIG
from sparktune.policy.guardrails import evidence_of
from sparktune.policy.profiles import profiles
from sparktune.search.plan import Plan, make_plan
from sparktune.search.strides import stays_advice
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import CATALOGUE, Settings


def renew(history: HistorySpec, policy: PolicySpec, plan: Plan, tuning: bool = False) -> Advice | None:
    """Returns None without profiles. While a policy is `tuning`, the advice holds only what it will not do itself."""
    old, base = history.progress.advice, history.progress.good.settings
    # Each of the first runs shows more about the job's memory, so the advice is checked after each.
    early = len(history.current_runs) <= CONFIG.min_own_references
    if old and history.finished - old.checked_at < (1 if early else CONFIG.advice_interval):
        return old
    if not (runs := [run for settings, run in profiles(history) if settings == base]):
        return old
    # A person weighs the advice, so only the user's own pins limit it, and one reading of the memory is enough.
    spec = plan.spec.model_copy(update={"parameters": policy.parameters})
    unpinned = replace(make_plan(spec, plan.original, plan.prices, Capacity()), room=plan.room)
    app, evidence = plan.application(base), replace(evidence_of(history, plan), memory=history.progress.need)

    def check(change: Settings) -> list[safety.Violation]:
        return unpinned.violations(base | change, evidence)

    job = Job(app, runs[-1], runs, evidence.memory)
    new = Advice()
    for assessed in Advisor(job, StageModel([(job.profile, app)]), plan.prices, check).advise().findings:
        finding = assessed.finding
        if assessed.covered or (tuning and not stays_advice(app, finding)):
            continue
        new.kinds.append(finding.kind)
        if finding.change and not tuning:
            new.settings |= finding.change
            new.reasons |= dict.fromkeys(finding.change, finding.message)
        else:
            new.notes.append(finding.message + "".join(f" Set {key}={value}." for key, value in finding.change.items()))
    kept = old if old and _alike(old, new) and not check(old.settings) else new
    kept.checked_at, history.progress.advice = history.finished, kept
    return kept


def _alike(old: Advice, new: Advice) -> bool:
    if set(old.kinds) != set(new.kinds) or old.settings.keys() != new.settings.keys():
        return False
    return all(_is_near(key, value, new.settings[key]) for key, value in old.settings.items())


def _is_near(key: str, old: str, new: str) -> bool:
    if not ((setting := CATALOGUE.get(key)) and setting.numeric):
        return old == new
    return math.isclose(setting.read(old), setting.read(new), rel_tol=CONFIG.advice_tolerance)
