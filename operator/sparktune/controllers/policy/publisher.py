"""Publishes what a policy has learned about one job: to its ConfigMap for the user, and to the shared model."""

from dataclasses import replace

from sparktune.api.history import Evaluation, HistorySpec, Origin
from sparktune.api.policy import Mode
from sparktune.backends.base import Backend
from sparktune.backends.results import result_files
from sparktune.controllers import config_maps
from sparktune.controllers.policy.history import Policy
from sparktune.controllers.services import Services
from sparktune.policy import findings
from sparktune.policy.comparison import references
from sparktune.policy.config import CONFIG
from sparktune.policy.guardrails import request_for
from sparktune.policy.machine import Suggest, suggest
from sparktune.search.experience import runs_of
from sparktune.search.plan import Plan
from sparktune.spark.memory_metrics import metrics_settings

_HEADINGS = {
    "Unproven": "UNPROVEN: no run has tried these settings.",
    "Improved": "Confirmed on this job's own runs.",
    "Deadline": "The size that holds the deadline at today's input.",
    "Rescued": "Without these settings the job runs out of memory.",
}
_VERDICTS: dict[str, str] = {Origin.DEADLINE: "Deadline", Origin.RESCUE: "Rescued"}


class Publisher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._published_for: object = None
        self._shared_steps = 0

    def advise(self, policy: Policy, source: Backend, plan: Plan, history: HistorySpec, strategy: Suggest) -> str:
        """Publishes unproven advice, and returns the history's message."""
        name, known = policy.history_name(history.job), references(history)
        if not known:
            return "It waits for a run to finish."
        advice = findings.renew(history, policy.spec, plan)
        notes = advice.notes if advice else []
        # The findings are about waste. If there is none, the search may still know how to make the job faster.
        if advice and (advice.settings or (plan.minimizes_cost and not plan.deadline_seconds)):
            if self._published_for != (
                found := (advice.settings, notes, policy.generation, history.progress.fingerprint)
            ):
                good = history.progress.good
                advised = Evaluation(settings=good.settings | advice.settings, reasons=good.reasons | advice.reasons)
                _write(policy, name, source, plan, advised, "Unproven", notes)
                self._published_for = found
            return f"Unproven advice is in ConfigMap {name}."
        # Each of the first runs shows more about the job's memory, so the advice is renewed after each.
        age = min(len(known), CONFIG.min_own_references), history.finished // CONFIG.advice_interval
        if self._published_for != (basis := (age, policy.generation, history.progress.fingerprint)):
            suggested = suggest(history, plan, strategy, for_advice=True) or Evaluation()
            _write(policy, name, source, plan, suggested, "Unproven", notes)
            self._published_for = basis
        return f"Unproven advice is in ConfigMap {name}."

    def publish_good(self, policy: Policy, source: Backend, plan: Plan, history: HistorySpec) -> None:
        progress, good = history.progress, history.progress.good
        if policy.spec.mode != Mode.TUNE and good.origin != Origin.RESCUE:
            return
        # The ConfigMap is written after every run, so that it comes back if it is deleted.
        if self._published_for != (basis := (good.settings, progress.fingerprint, history.finished)):
            verdict = _VERDICTS.get(good.origin, "Improved" if good.settings else "Unproven")
            advice = findings.renew(history, policy.spec, plan, tuning=True)
            _write(
                policy, policy.history_name(history.job), source, plan, good, verdict, advice.notes if advice else []
            )
            self._published_for = basis
        if progress.converged and progress.steps != self._shared_steps and references(history):
            self._services.priors.add(policy, policy.spec.model, runs_of(request_for(plan, history)))
            self._shared_steps = progress.steps


def _write(
    policy: Policy, name: str, source: Backend, plan: Plan, evaluation: Evaluation, verdict: str, notes: list[str]
) -> None:
    source = replace(source, scheduled=plan.spec.workload.application_ref is not None)
    reasons = [f"{key}={value}: {evaluation.reasons.get(key, '')}" for key, value in evaluation.settings.items()]
    text = "\n".join([_HEADINGS[verdict], *reasons] if reasons else ["There is nothing to change so far."])
    if notes:
        text += "\n".join(["\n\nThese findings are left to you:", *notes])
    if policy.spec.mode == Mode.RECOMMEND and (missing := metrics_settings(source.application)):
        listed = "".join(f"\n{key}={value}" for key, value in missing.items())
        text += f"\n\nWith these settings, runs would show better how much memory the job needs:{listed}"
    files = result_files(source, plan, evaluation.settings) | {"why.txt": f"{text}\n"}
    found = config_maps.existing(policy, name, policy.owns)
    config_maps.write(policy, found, policy.owned_metadata(name), verdict, files)
