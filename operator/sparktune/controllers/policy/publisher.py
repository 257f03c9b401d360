"""Publishes what a policy has learned about one job: to its ConfigMap for the user, and to the shared model."""

from sparktune.api.history import Evaluation, HistorySpec, Origin
from sparktune.api.policy import Mode
from sparktune.controllers.policy import advice
from sparktune.controllers.policy.history import history_name
from sparktune.controllers.policy.resource import Policy
from sparktune.controllers.services import Services
from sparktune.policy import machine
from sparktune.policy.comparison import references
from sparktune.policy.config import CONFIG
from sparktune.policy.guardrails import brief_of
from sparktune.search.experience import runs_of
from sparktune.search.plan import Plan

_VERDICTS: dict[str, str] = {Origin.DEADLINE: "Deadline", Origin.RESCUE: "Rescued"}


class Publisher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._published_for: object = None
        self._shared_steps = 0

    def advise(self, policy: Policy, plan: Plan, history: HistorySpec, propose: machine.Proposer) -> str:
        """Publishes unproven advice, and returns the history's message."""
        name, known = history_name(policy, history.job), references(history)
        if not known:
            return "It waits for a run to finish."
        # Each of the first runs shows more about the job's memory, so the advice is renewed after each.
        age = min(len(known), CONFIG.min_own_references), history.finished // CONFIG.advice_interval
        if self._published_for != (basis := (age, policy.generation, history.progress.fingerprint)):
            suggested = machine.suggest(history, plan, propose, bold=True) or Evaluation()
            advice.publish(policy, name, plan, suggested, "Unproven")
            self._published_for = basis
        return f"Unproven advice is in ConfigMap {name}."

    def publish_good(self, policy: Policy, plan: Plan, history: HistorySpec) -> None:
        progress, good = history.progress, history.progress.good
        if policy.spec.mode != Mode.TUNE and good.origin != Origin.RESCUE:
            return
        # The ConfigMap is written after every run, so that it comes back if it is deleted.
        if self._published_for != (basis := (good.settings, progress.fingerprint, history.finished)):
            verdict = _VERDICTS.get(good.origin, "Improved" if good.settings else "Unproven")
            advice.publish(policy, history_name(policy, history.job), plan, good, verdict)
            self._published_for = basis
        if progress.converged and progress.steps != self._shared_steps and (known := references(history)):
            self._services.priors.add(policy, policy.spec.model, runs_of(brief_of(plan, history, known).study))
            self._shared_steps = progress.steps
