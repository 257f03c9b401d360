"""Advances one job of a policy: it reads the job's runs, and decides and dry-runs the next settings."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sparktune.api.history import Choice, HistorySpec, ProductionRun
from sparktune.api.policy import Mode
from sparktune.api.status import Fingerprint
from sparktune.api.trial import TrialStatus
from sparktune.backends import injection, registry, spark_submit
from sparktune.backends.base import Backend, ResourceBackend
from sparktune.backends.results import FLAGS_FILE, PATCH_FILE
from sparktune.controllers import learner, metrics
from sparktune.controllers.observer import POLL_SECONDS, Observer
from sparktune.controllers.policy import apply_mode, production_runs, selection
from sparktune.controllers.policy.apply_mode import ConfirmedResult
from sparktune.controllers.policy.history import Policy
from sparktune.controllers.policy.production_runs import fingerprint_of
from sparktune.controllers.policy.publisher import Publisher
from sparktune.controllers.policy.submitted_runs import Clients, Drivers
from sparktune.controllers.services import Services
from sparktune.errors import UserError
from sparktune.kube.calls import Pending
from sparktune.kube.client import POD
from sparktune.policy import machine
from sparktune.policy.guardrails import plan_for
from sparktune.policy.migrations import migrate
from sparktune.policy.states import describe, holds_deadline
from sparktune.search.plan import Plan
from sparktune.search.strategy import Suggestion, SuggestionRequest
from sparktune.spark.documents import Json, digest

_RETRY_SECONDS = 30.0
_CLIENT_MODE = (
    "It gets advice only, since {}. That waits for a run's event log, directly in one of eventLogs.locations."
)


@dataclass(frozen=True)
class _UserApplication:
    """The user's application may hold secrets, so it is read from a run and never stored."""

    source: Backend
    fingerprint: Fingerprint
    schedule: str | None
    advice_only: str | None = None


class RecurringJob:
    def __init__(self, name: str, services: Services, wake: Callable[[], object]) -> None:
        self.has_unread_failure = False
        """A run has failed, and waits for its driver's log to say why."""
        self._name, self._services, self._wake = name, services, wake
        self._observers: dict[int, Observer] = {}
        self._request = learner.LearnerRequest(services.learner, wake)
        self._own: _UserApplication | None = None
        self._newest: tuple[str, int] | None = None
        self._plan: Plan | None = None
        self._decided_for: object = None
        self._admitted: set[str] = set()
        self._publisher = Publisher(services)
        self._drivers, self._clients = Drivers(services), Clients(services, wake)

    def close(self) -> None:
        while self._observers:
            self._observers.popitem()[1].close()

    def forget_decision(self) -> None:
        """This is for a history whose working copy was lost."""
        self._decided_for = self._newest = None

    def advance(
        self,
        policy: Policy,
        history: HistorySpec,
        applications: list[Json],
        deleted: Collection[str],
        result: ConfirmedResult | None,
    ) -> float:
        """Edits `history`, and returns the seconds until the job should be reconciled again."""
        self.history = history
        try:
            return self._advance(policy, applications, deleted, result)
        finally:
            # A policy has thousands of jobs, and nearly all of them are idle.
            del self.history
            self._plan = None

    def _advance(
        self, policy: Policy, applications: list[Json], deleted: Collection[str], result: ConfirmedResult | None
    ) -> float:
        history, unusable = self.history, None
        applications = sorted(applications, key=lambda run: (production_runs.created_at(run), run["metadata"]["name"]))
        applications, client_statuses, due = self._with_submitted_runs(applications, deleted)
        self._migrate(applications, result)
        try:
            self._read_own(policy, applications, result)
        except UserError as user_error:
            unusable = user_error
        seen = history.seen
        for application in production_runs.unrecorded(history, applications):
            with suppress(UserError):  # Spark will not run it either.
                self._begin(policy, application)
                if status := client_statuses.get(application["metadata"]["uid"]):
                    history.runs[-1].status = status
                    self._end(policy, history.runs[-1])
        delay = min(due, self._observe(policy, applications, deleted))
        if history.seen - seen >= production_runs.MAX_RUNNING:
            delay = 0  # More may be waiting.
        try:
            if unusable:
                raise unusable
            self._decide(policy, result)
        except learner.SuggestionPending:
            history.state, history.message = "Choosing", "It is working out what to try next."
        except UserError as user_error:
            history.state, history.message = "Stalled", f"{user_error}."
            if not (user_error.reason == "LearnerFailed" or (history.decision and history.decision.essential)):
                history.decision = None
            self._decided_for, delay = None, min(delay, _RETRY_SECONDS)
        return delay

    def _with_submitted_runs(
        self, objects: list[Json], deleted: Collection[str]
    ) -> tuple[list[Json], dict[str, TrialStatus], float]:
        """Puts runs in the place of pods. Also returns the statuses of those in client mode, and when to look again."""
        pods = [each for each in objects if each["kind"] == POD.name]
        submitted, drivers_due = self._drivers.runs(self.history, list(filter(spark_submit.is_driver, pods)))
        executors = [pod for pod in pods if not spark_submit.is_driver(pod)]
        finished, clients_due = self._clients.finished(self.history, executors, deleted)
        if executors and not self.history.seen:
            self.history.state, self.history.message = (
                "Advising",
                _CLIENT_MODE.format(selection.why_advice_only(executors[0])),
            )
        runs = [*(each for each in objects if each["kind"] != POD.name), *submitted, *(run for run, _ in finished)]
        statuses = {run["metadata"]["uid"]: status for run, status in finished}
        return sorted(runs, key=production_runs.created_at), statuses, min(drivers_due, clients_due)

    def _observe(self, policy: Policy, applications: list[Json], deleted: Collection[str]) -> float:
        """Runs that have ended are judged in order, so one that waits for its log holds back those after it."""
        by_uid, delay, waiting = {each["metadata"]["uid"]: each for each in applications}, math.inf, False
        self.has_unread_failure = False
        for run in [run for run in self.history.runs if not run.status.outcome]:
            cached = by_uid.get(run.uid)
            observer = self._observer(policy, run, cached)
            try:
                status = production_runs.observe(observer, self._services.prices, run, cached, run.uid in deleted)
            except Pending:
                status, waiting = None, True
            if status is None or (status.outcome and waiting):
                state = registry.state_of(cached)
                self.has_unread_failure |= bool(run.settings and state and state.phase == "Failed")
                delay = min(delay, POLL_SECONDS)
                continue
            run.status = status
            if status.outcome:
                self._observers.pop(run.number).close()
                self._end(policy, run)
            else:
                delay = min(delay, observer.quiet_seconds(status))
        return delay

    def _observer(self, policy: Policy, run: ProductionRun, cached: Json | None) -> Observer:
        if run.number not in self._observers:
            # A run that the policy no longer selects is still followed to its end.
            found = cached or registry.find_run(policy.cluster, policy.namespace, run.name, run.uid)
            backend = registry.backend_of(found) if found else registry.OPERATORS[0]
            selector = backend.pod_selector(found or {"metadata": {"name": run.name}})
            self._observers[run.number] = Observer(
                self._services, backend.RUN, policy.namespace, run.name, selector, self._wake
            )
        return self._observers[run.number]

    def _migrate(self, applications: list[Json], result: ConfirmedResult | None) -> None:
        if self.history.progress.sizes or not self.history.progress.fingerprint:
            return
        for application in applications:
            with suppress(UserError):
                migrate(self.history, injection.as_submitted(application)[0].application)
        if result:
            migrate(self.history, result.source.application)

    def _begin(self, policy: Policy, application: Json) -> None:
        history, (source, choice) = self.history, injection.as_submitted(application)
        own = fingerprint_of(source)
        run = production_runs.new_run(history, application, own, choice)
        needed = machine.is_essential(history.decision, own)
        if needed and not run.settings and not selection.why_advice_only(application):
            metrics.MISSED_RUNS.labels(policy.namespace, policy.name).inc()
            message = f"{run.name} started without the settings that it needs, as the webhook did not answer."
            policy.event("RunNotTuned", f"{message} {self._how_to_keep(policy)}", warning=True)
        machine.begin(history, policy.spec, run, own)

    def _how_to_keep(self, policy: Policy) -> str:
        if self._own and self._own.schedule == self._name:
            command = f"sparktune apply {self._name} --policy {policy.name} -n {policy.namespace}"
            return f"To put them in its schedule, run `{command}`."
        submitted = self._own and not isinstance(self._own.source, ResourceBackend)
        place, file = ("command", FLAGS_FILE) if submitted else ("manifest", PATCH_FILE)
        return f"To put them in its {place}, take {file} from ConfigMap {policy.history_name(self._name)}."

    def _read_own(self, policy: Policy, applications: list[Json], result: ConfirmedResult | None) -> None:
        """Reads the user's application from the newest run or, if there is none, from a SparkTuningJob's result."""
        known = self.history.progress.fingerprint
        if applications:
            newest = applications[-1]
            if self._newest != (version := (newest["metadata"]["uid"], newest["metadata"].get("generation", 1))):
                source, _ = injection.as_submitted(newest)
                own = fingerprint_of(source)
                # An older run may outlast a newer one, and says nothing of what the user has now.
                if own.settings == known or version not in [(run.uid, run.generation) for run in self.history.runs]:
                    schedule, advice_only = registry.schedule_of(newest), selection.why_advice_only(newest)
                    self._own = _UserApplication(source, own, schedule, advice_only)
                self._newest = version
        elif result and not self._own and known in ("", (own := fingerprint_of(result.source)).settings):
            self._own = _UserApplication(result.source, own, result.schedule)
            if not known:
                machine.adopt(self.history, policy.spec, own)

    def _current_plan(self, policy: Policy) -> Plan | None:
        """Returns None until this operator process has seen a run of the user's current settings."""
        own = self._own
        if not own or own.fingerprint.settings != self.history.progress.fingerprint:
            return None
        if not self._plan:
            own.source.validate()
            capacity = self._services.recent_capacity(policy.namespace)
            self._plan = plan_for(policy.spec, own.source.application, own.schedule, self._services.prices, capacity)
        machine.follow_policy(self.history, policy.spec, self._plan)
        return self._plan

    def _end(self, policy: Policy, run: ProductionRun) -> None:
        good, plan = self.history.progress.good.settings, None
        with suppress(UserError):
            plan = self._current_plan(policy)
        machine.end(self.history, policy.spec, plan, run)
        now_good = self.history.progress.good
        if run.settings and (run.failed or self.history.progress.rollback_to or (good and not now_good.settings)):
            how = f"ended {run.status.cause or run.status.memory_loss}" if run.failed else "was slow"
            if run.failed or not holds_deadline(policy.spec):
                policy.event("SteppedBack", f"{run.name} {how}: {self._name} goes back to good settings.", warning=True)
        elif now_good.settings != good and not holds_deadline(policy.spec):
            ratios = f"{now_good.cost_ratio:.0%} of the cost and {now_good.time_ratio:.0%} of the time"
            policy.event("Promoted", f"{self._name} has confirmed settings, at {ratios} of its own.")

    def _decide(self, policy: Policy, result: ConfirmedResult | None) -> None:
        history, spec = self.history, policy.spec
        basis = history.seen, history.finished, policy.generation, self._own and self._own.fingerprint, result
        if self._decided_for == basis:
            return
        if not (plan := self._current_plan(policy)) or not self._own:
            self._drop_failed_decision()
            return
        advice_only = self._own.advice_only or (None if self._services.config.webhook else "the webhook is off")
        suggest = partial(self._suggest, policy)
        if spec.mode == Mode.RECOMMEND or advice_only:
            history.decision, history.state = None, "Advising"
            because = f"It gets advice only, since {advice_only}. " if spec.mode != Mode.RECOMMEND else ""
            history.message = because + self._publisher.advise(policy, self._own.source, plan, history, suggest)
        else:
            obstacle = apply_mode.apply(history, spec, plan, result) if spec.mode == Mode.APPLY else None
            if violation := machine.withdraw_if_unsafe(history, spec, plan):
                policy.event("SteppedBack", f"{self._name} goes back to its own settings. {violation}.", warning=True)
            self._choose(policy, plan, suggest)
            history.state, history.message = ("Waiting", obstacle) if obstacle else describe(history, spec)
            if history.decision and history.decision.essential:
                remedy = self._how_to_keep(policy)
                history.message += f" It depends on them, and lacks them while sparktune is down. {remedy}"
            self._publisher.publish_good(policy, self._own.source, plan, history)
        self._decided_for = basis

    def _drop_failed_decision(self) -> None:
        """Without an application nothing new can be dry-run, but a decision that went wrong can be withdrawn."""
        history = self.history
        last = history.runs[-1] if history.runs else None
        went_wrong = last and last.settings and last.status.outcome and not last.completed
        if went_wrong and history.decision and not history.decision.essential:
            history.decision = None

    def _choose(self, policy: Policy, plan: Plan, suggest: machine.Suggest) -> None:
        history, meanwhile = self.history, machine.fallback(self.history)
        self._dry_run_once(policy, plan, meanwhile)
        history.decision = machine.decision_of(history, plan, meanwhile)
        while True:
            choice = machine.next_choice(history, policy.spec, plan, suggest)
            try:
                self._dry_run_once(policy, plan, choice)
                for largest in (history.progress.by_work or [])[-1:]:
                    self._dry_run_once(policy, plan, Choice(settings=largest.settings))
                break
            except UserError:
                # If the cluster rejects the user's own settings too, this raises, and the step is not blamed.
                self._dry_run(policy, plan, Choice())
                machine.not_admitted(history, policy.spec, choice.settings)
        history.decision = history.decision.model_copy(update={"next": choice, "by_work": history.progress.by_work})

    def _dry_run_once(self, policy: Policy, plan: Plan, choice: Choice) -> None:
        key = digest([self.history.progress.fingerprint, choice.settings, self._newest])
        if choice.settings and key not in self._admitted:
            self._dry_run(policy, plan, choice)
            self._admitted = {key, *list(self._admitted)[:3]}

    def _dry_run(self, policy: Policy, plan: Plan, choice: Choice) -> None:
        assert self._own, "the plan was made from it"
        source, name = self._own.source, f"{policy.history_name(self._name)}-check"
        if not isinstance(source, ResourceBackend):
            return  # The API server sees these settings only as text in a ConfigMap.
        metadata = {"name": name, "labels": source.labels, "annotations": source.annotations}
        manifest = {"metadata": metadata, "spec": source.patched(source.settings_patch(choice.settings)).spec}
        self._services.check_accepted(policy.namespace, source, manifest, plan)

    def _suggest(self, policy: Policy, request: SuggestionRequest) -> Suggestion | None:
        key = self.history.finished, policy.generation, len(request.trials), self.history.progress.fingerprint
        return self._request.answer(
            key, learner.suggest, lambda: ("safe", request, self._services.priors.of(policy, policy.spec.model))
        )
