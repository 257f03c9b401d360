"""One job of a policy: its runs are read, the next one's settings are decided and dry-run, and all is stored."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.api.history import Choice, Finding, HistorySpec, ProductionRun, Progress
from sparktune.api.policy import Mode
from sparktune.api.status import Fingerprint
from sparktune.backends import injection
from sparktune.backends.source import Source
from sparktune.controllers import learner, metrics
from sparktune.controllers.kinds import HISTORY
from sparktune.controllers.observer import Observer
from sparktune.controllers.policy import advice, production_runs
from sparktune.controllers.policy.history import StoredHistory, history_name
from sparktune.controllers.policy.resource import Policy
from sparktune.controllers.policy.results import ConfirmedResult
from sparktune.controllers.services import Services
from sparktune.errors import UserError
from sparktune.policy import identity, machine
from sparktune.policy.guardrails import Brief, brief_of, plan_for
from sparktune.policy.migrations import migrate
from sparktune.policy.review import references
from sparktune.policy.states import describe
from sparktune.search.experience import runs_of
from sparktune.search.plan import Plan
from sparktune.search.strategy import Suggestion
from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig, digest
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import footprint

_ADVISED_EVERY_RUNS = 10
_RETRY_SECONDS = 30.0


@dataclass(frozen=True)
class _Own:
    """The user's application. It may hold secrets, so it is read from a run and never stored."""

    source: Source
    fingerprint: Fingerprint
    schedule: str | None
    advice_only: str | None = None


class RecurringJob:
    def __init__(self, name: str, services: Services, observer: Observer, wake: Callable[[], object]) -> None:
        self._stored = StoredHistory(name, None)
        self.reload_first = False
        self._name, self._services, self._observer = name, services, observer
        self._request = learner.LearnerRequest(services.learner, wake)
        self._own: _Own | None = None
        self._newest: tuple[str, int] | None = None
        self._plan: tuple[object, Plan] | None = None
        self._decided_for: object = None
        self._admitted: set[str] = set()
        self._advised_for: object = None
        self._shared = 0

    @property
    def history(self) -> HistorySpec:
        return self._stored.spec

    def load(self, body: Json | None) -> None:
        """The working copy may be ahead of what is stored, so it is kept unless that has changed."""
        versions = {dig(each, "metadata", "resourceVersion") for each in (body, self._stored.body)}
        if self.reload_first or len(versions) > 1:
            self._stored, self.reload_first = StoredHistory(self._name, body), False
            self._decided_for = self._plan = self._newest = None

    def advance(
        self, policy: Policy, applications: list[Json], departed: Collection[str], result: ConfirmedResult | None
    ) -> float:
        """Returns how soon to look again."""
        if self.reload_first:
            self.load(policy.cluster.get(HISTORY, policy.namespace, history_name(policy, self._name)))
        if not self._stored.readable:
            return math.inf
        history, delay, unusable = self.history, math.inf, None
        applications = sorted(applications, key=lambda run: (production_runs.created_at(run), run["metadata"]["name"]))
        self._migrate(applications, result)
        try:
            self._read_own(applications, result)
        except UserError as user_error:
            unusable = user_error
        for application in production_runs.unrecorded(history, applications):
            with suppress(UserError):  # Spark will not run it either
                self._begin(policy, application)
        by_uid = {each["metadata"]["uid"]: each for each in applications}
        for run in [run for run in history.runs if not run.status.outcome]:
            run.status = production_runs.look(self._observer, self._services.prices, run, by_uid.get(run.uid), departed)
            if run.status.outcome:
                self._end(policy, run)
            else:
                delay = min(delay, self._observer.quiet_seconds(run.name, run.status))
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
            self._plan, self._decided_for, delay = None, None, min(delay, _RETRY_SECONDS)
        return delay

    def save(self, policy: Policy) -> None:
        if self._stored.readable:
            self._stored.save(policy)

    def _migrate(self, applications: list[Json], result: ConfirmedResult | None) -> None:
        if self.history.progress.sizes or not self.history.progress.fingerprint:
            return
        for application in applications:
            with suppress(UserError):
                migrate(self.history, Application(injection.as_submitted(application)[0].spec))
        if result:
            migrate(self.history, Application(result.source.spec))

    def _begin(self, policy: Policy, application: Json) -> None:
        history, (source, choice) = self.history, injection.as_submitted(application)
        own, decision = _fingerprint(source), history.decision
        run = production_runs.new_run(history, application, own, choice)
        due = decision and decision.essential and decision.sizes == own.sizes
        if due and not run.settings and not identity.why_advice_only(application):
            metrics.MISSED_RUNS.labels(policy.namespace, policy.name).inc()
            message = f"{run.name} started without the settings that it needs, as the webhook did not answer."
            policy.event("RunNotTuned", f"{message} {self._how_to_keep(policy)}", warning=True)
        machine.begin(history, run, own)

    def _how_to_keep(self, policy: Policy) -> str:
        if self._own and self._own.schedule == self._name:
            command = f"sparktune apply {self._name} --policy {policy.name} -n {policy.namespace}"
            return f"To put them in its schedule, run `{command}`."
        return f"To put them in its manifest, take patch.yaml from ConfigMap {history_name(policy, self._name)}."

    def _read_own(self, applications: list[Json], result: ConfirmedResult | None) -> None:
        if applications:
            newest = applications[-1]
            if self._newest != (version := (newest["metadata"]["uid"], newest["metadata"]["generation"])):
                source, _ = injection.as_submitted(newest)
                own = _Own(source, _fingerprint(source), identity.schedule_of(newest), identity.why_advice_only(newest))
                # An older run may outlast a newer one, and says nothing of what the user has now.
                is_new = not any(run.uid == version[0] and run.generation == version[1] for run in self.history.runs)
                if is_new or own.fingerprint.settings == self.history.progress.fingerprint:
                    self._own = own
                self._newest = version
        elif (
            result and not self._own and self.history.progress.fingerprint in ("", _fingerprint(result.source).settings)
        ):
            self._own = _Own(result.source, _fingerprint(result.source), result.schedule)
            if not self.history.progress.fingerprint:
                machine.adopt(self.history, self._own.fingerprint)

    def _planned(self, policy: Policy) -> Plan | None:
        """None while no run of the user's present settings has been seen since the operator started."""
        own = self._own
        if not own or own.fingerprint.settings != self.history.progress.fingerprint:
            return None
        key = policy.generation, self._newest, own.fingerprint
        if not self._plan or self._plan[0] != key:
            capacity = self._services.capacity(policy.namespace)
            self._plan = key, plan_for(policy.spec, own.source, own.schedule, self._services.prices, capacity)
        machine.follow_policy(self.history, policy.spec, self._plan[1])
        return self._plan[1]

    def _end(self, policy: Policy, run: ProductionRun) -> None:
        good = self.history.progress.good.settings
        try:
            plan = self._planned(policy)
        except UserError:
            plan = None
        machine.end(self.history, policy.spec, plan, run)
        now_good = self.history.progress.good
        if run.settings and (run.failed or self.history.progress.back_to or (good and not now_good.settings)):
            how = f"ended {run.status.cause or run.status.memory_loss}" if run.failed else "was slow"
            if run.failed or not machine.holds_deadline(policy.spec):
                policy.event("SteppedBack", f"{run.name} {how}: {self._name} goes back to good settings.", warning=True)
        elif now_good.settings != good and not machine.holds_deadline(policy.spec):
            ratios = f"{now_good.cost_ratio:.0%} of the cost and {now_good.time_ratio:.0%} of the time"
            policy.event("Promoted", f"{self._name} has confirmed settings, at {ratios} of its own.")

    def _decide(self, policy: Policy, result: ConfirmedResult | None) -> None:
        history, spec = self.history, policy.spec
        basis = history.seen, history.finished, policy.generation, self._own and self._own.fingerprint, result
        if self._decided_for == basis:
            return
        if not (plan := self._planned(policy)) or not self._own:
            self._keep_safe()
            return
        advice_only = self._own.advice_only or (None if self._services.config.webhook else "the webhook is off")
        if spec.mode == Mode.RECOMMEND or advice_only:
            history.decision, history.state = None, "Advising"
            because = f"It gets advice only, since {advice_only}. " if spec.mode != Mode.RECOMMEND else ""
            history.message = because + self._advise(policy, plan)
        else:
            obstacle = self._apply(policy, plan, result) if spec.mode == Mode.APPLY else None
            self._withdraw_if_unsafe(policy, plan)
            self._choose(policy, plan)
            history.state, history.message = ("Waiting", obstacle) if obstacle else describe(history, spec)
            if history.decision and history.decision.essential:
                history.message += (
                    f" It depends on them, and lacks them while sparktune is down. {self._how_to_keep(policy)}"
                )
            self._show_good(policy, plan)
        self._decided_for = basis

    def _withdraw_if_unsafe(self, policy: Policy, plan: Plan) -> None:
        if violation := machine.withdraw_if_unsafe(self.history, policy.spec, plan):
            policy.event("SteppedBack", f"{self._name} goes back to its own settings. {violation}.", warning=True)

    def _keep_safe(self) -> None:
        """With no application at hand nothing new can be dry-run, but a decision can still be taken back."""
        history = self.history
        last = history.runs[-1] if history.runs else None
        went_wrong = last and last.settings and last.status.outcome and not last.completed
        if went_wrong and history.decision and not history.decision.essential:
            history.decision = None

    def _apply(self, policy: Policy, plan: Plan, result: ConfirmedResult | None) -> str | None:
        """Says what stands in the way, if anything."""
        limited = policy.spec.limits.cores or policy.spec.limits.memory
        progress = self.history.progress
        if result is None and progress.good.origin == "rescue":
            return None  # clearing away a finished SparkTuningJob must not bring the failures back
        if result is None:
            obstacle = "No SparkTuningJob has a confirmed result for it."
        elif not _still_describes(result, progress):
            obstacle = f"Its settings have changed since SparkTuningJob {result.job} tuned it."
        elif violations := safety.check(plan.baseline, result.finding.settings, self._evidence(plan, result)):
            obstacle = f"The result of {result.job} is not safe, so tune it again. {violations[0]}."
        elif limited and (constraint_violation := plan.capacity_violation(result.finding.settings)):
            obstacle = f"The result of {result.job} is not applied: {constraint_violation}."
        elif result.finding.settings in self.history.progress.withdrawn:
            obstacle = f"The result of {result.job} was withdrawn, after runs with it failed or were slow."
        else:
            obstacle = None
        machine.apply_result(self.history, result.finding if result and not obstacle else None)
        return obstacle

    def _evidence(self, plan: Plan, result: ConfirmedResult) -> safety.Evidence:
        """The tuning's own, and what production runs of the user's settings have added to it."""
        need = result.evidence.memory
        own = [run.status for run in self.history.runs if not run.settings and run.status.outcome]
        for status in own if need.readings else []:
            need = need_after(need, plan.baseline, status)
        ran_out = need.ran_out or self.history.progress.need.ran_out
        return replace(result.evidence, memory=need.model_copy(update={"ran_out": ran_out}), in_force=True)

    def _choose(self, policy: Policy, plan: Plan) -> None:
        history, meanwhile = self.history, machine.fallback(self.history)
        self._check(policy, plan, meanwhile)
        history.decision = machine.decision_of(history, plan, meanwhile)
        while True:
            choice = machine.next_choice(history, policy.spec, plan, lambda brief: self._propose(policy, brief))
            try:
                self._check(policy, plan, choice)
                break
            except UserError:
                # A cluster that refuses every run says nothing against this step.
                self._dry_run(policy, plan, Choice())
                machine.refuse(history, choice.settings)
        history.decision = history.decision.model_copy(update={"next": choice})

    def _check(self, policy: Policy, plan: Plan, choice: Choice) -> None:
        key = digest([self.history.progress.fingerprint, choice.settings, self._newest])
        if choice.settings and key not in self._admitted:
            self._dry_run(policy, plan, choice)
            self._admitted = {key, *list(self._admitted)[:3]}

    def _dry_run(self, policy: Policy, plan: Plan, choice: Choice) -> None:
        source = plan.source
        metadata = {
            "name": f"{history_name(policy, self._name)}-check",
            "labels": source.labels,
            "annotations": source.annotations,
        }
        manifest = {"metadata": metadata, "spec": with_settings(plan.original, choice.settings).spec}
        self._services.check_accepted(policy.namespace, manifest, plan.redact)

    def _propose(self, policy: Policy, brief: Brief) -> Suggestion | None:
        key = self.history.finished, policy.generation, len(brief.study.trials), self.history.progress.fingerprint
        return self._request.answer(
            key, learner.propose_carefully, lambda: (brief, self._services.priors.of(policy, policy.spec.model))
        )

    def _advise(self, policy: Policy, plan: Plan) -> str:
        history, known = self.history, references(self.history)
        if not known:
            return "It waits for a run to finish."
        # Early runs each add to what is known of its memory.
        age = min(len(known), 3), history.finished // _ADVISED_EVERY_RUNS
        basis = age, policy.generation, history.progress.fingerprint
        if self._advised_for != basis:
            suggestion = self._propose(policy, brief_of(plan, history, known, bold=True))
            finding = machine.proposed(history, suggestion) or Finding()
            advice.publish(policy, history_name(policy, self._name), plan, finding, "Unproven")
            self._advised_for = basis
        return f"Unproven advice is in ConfigMap {history_name(policy, self._name)}."

    def _show_good(self, policy: Policy, plan: Plan) -> None:
        """For the user, who may want to make them their own, and for the model."""
        history, good = self.history, self.history.progress.good
        if policy.spec.mode != Mode.TUNE and good.origin != "rescue":
            return
        # It is written after every run, so that one that was deleted comes back.
        if self._advised_for != (basis := (good.settings, history.progress.fingerprint, history.finished)):
            verdict = {"deadline": "Deadline", "rescue": "Rescued"}.get(
                good.origin, "Improved" if good.settings else "Unproven"
            )
            advice.publish(policy, history_name(policy, self._name), plan, good, verdict)
            self._advised_for = basis
        steps, known = history.progress.steps, references(history)
        if history.progress.resting and known and steps != self._shared:
            runs = runs_of(brief_of(plan, history, known).study)
            self._services.priors.add(policy, policy.spec.model, runs)
            self._shared = steps


def _still_describes(result: ConfirmedResult, progress: Progress) -> bool:
    """A rescue holds until the user sizes the job themselves. Any other result holds until they edit a setting."""
    tuned = _fingerprint(result.source)
    return (
        tuned.sizes == progress.sizes if result.finding.origin == "rescue" else tuned.settings == progress.fingerprint
    )


def _fingerprint(source: Source) -> Fingerprint:
    footprint(app := Application(source.spec))  # a size that Spark refuses is a slip, and no edit to start again from
    return identity.fingerprint(app)
