"""Chooses a step from what a run's profile shows, and says when no further run is worth its cost."""

from functools import cached_property

from sparktune.analysis.model.effects import MODELLED
from sparktune.analysis.stored_profile import profile_of
from sparktune.search.config import DIAGNOSIS, RANKING
from sparktune.search.proposals import Proposal, Proposals
from sparktune.search.sampling import launchable
from sparktune.search.strategy import Observation, Origin, Suggestion, SuggestionRequest
from sparktune.spark.catalogue import Settings


def proposals_for(request: SuggestionRequest, run: Observation) -> Proposals | None:
    return Proposals(request, run.settings, profile) if (profile := profile_of(run.status)) else None


def settles(request: SuggestionRequest) -> bool:
    """Tells whether the model knows of every setting that the user wants searched, so that it may end the search."""
    forced = any(parameter.forced for parameter in request.plan.space.parameters.values())
    return request.plan.named.keys() <= MODELLED and not forced


class Diagnosis:
    def __init__(self, request: SuggestionRequest, best: Observation, proposals: Proposals) -> None:
        self._request, self._best, self._proposals = request, best, proposals

    def step(self) -> Suggestion | None:
        """Makes the clear changes together. After those, it tries alone whichever change may gain most."""
        return self._trim() or self._clear_changes() or self._experiment()

    def _clear_changes(self) -> Suggestion | None:
        doubted, chosen, planned = set().union(*self._losses), list[Proposal](), Settings()

        def consider(proposal: Proposal | None) -> None:
            if proposal and proposal.is_clear and doubted.isdisjoint(proposal.change):
                chosen.append(proposal)
                planned.update(proposal.change)

        for each in self._proposals.mends():
            consider(self._proposals.weigh(each.kind, each.change, each.reason, planned))
        for each in self._proposals.sizes(planned):
            consider(each)
        return self._suggestion(chosen, Origin.DIAGNOSIS) if chosen else None

    def _experiment(self) -> Suggestion | None:
        proposals = [*self._proposals.mends(), *self._proposals.sizes({}), *self._proposals.experiments()]
        for proposal in sorted(proposals, key=lambda each: -each.expected_improvement):
            # A cut that went too far has taught the model how the job scales, so a smaller one gets a run.
            tries = 2 if proposal.kind.startswith("fewer-") else 1
            refuted = self._losses.count(frozenset(proposal.change)) >= tries
            worthwhile = proposal.expected_improvement >= DIAGNOSIS.least_expected_improvement
            if worthwhile and not refuted and (suggestion := self._suggestion([proposal], Origin.RULE)):
                return suggestion
        return None

    def _trim(self) -> Suggestion | None:
        """Changes that were made together must each show a gain. The job runs again without one that is in doubt."""
        request, best = self._request, self._best
        made = next(
            (trial for trial in reversed([*request.before(best).searched, best]) if trial.origin == Origin.DIAGNOSIS),
            None,
        )
        start = made and request.before(made).incumbent
        if not (made and start and (before := proposals_for(request, start)) and (after := profile_of(made.status))):
            return None
        for reason in dict.fromkeys(made.reasons.values()):
            keys = {key for key, why in made.reasons.items() if why == reason}
            if keys == made.reasons.keys() or not keys <= best.settings.keys():
                continue
            if before.shows_gain({key: made.settings[key] for key in keys}, made.settings, after):
                continue
            kept = {key: value for key, value in best.settings.items() if key not in keys}
            if settings := self._launchable({key: start.settings[key] for key in keys & start.settings.keys()} | kept):
                return Suggestion(settings, Origin.TRIM)
        return None

    @cached_property
    def _losses(self) -> list[frozenset[str]]:
        """Returns the keys that each step changed, if it gained nothing, and those that the job did as well without."""
        request, losses = self._request, []
        for trial in (each for each in request.searched if not each.status.inconclusive):
            start = request.before(trial).incumbent
            gained = (
                start and request.eligible(trial) and request.score(trial) < (1 - RANKING.noise) * request.score(start)
            )
            if not gained and trial.reasons:
                losses.append(frozenset(trial.reasons))
            if trial.origin == Origin.TRIM and start and request.preferred([start, trial]) == trial:
                losses.append(frozenset(key for key, _ in start.settings.items() - trial.settings.items()))
        return losses

    def _suggestion(self, proposals: list[Proposal], origin: Origin) -> Suggestion | None:
        change = {key: value for each in proposals for key, value in each.change.items()}
        if not (settings := self._launchable(self._best.settings | change)):
            return None
        reasons = {key: each.reason for each in proposals for key in each.change}
        return Suggestion(settings, origin, reasons, proposals[0].kind if origin == Origin.RULE else None)

    def _launchable(self, settings: Settings) -> Settings | None:
        request = self._request.reaching(settings)
        return launchable(request, request.plan.space.numbers(settings), with_idle_keys=True)
