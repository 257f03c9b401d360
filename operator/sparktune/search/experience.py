"""What a model remembers, and how a tuning adds to it. It needs no torch."""

import base64
import gzip
import io
import json
import math
import statistics
import zlib
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

from pydantic import TypeAdapter

from sparktune.analysis.relevance import profile
from sparktune.api.base import FORMAT_VERSION
from sparktune.api.model import ModelSpec, Run, Weights
from sparktune.api.status import Prior
from sparktune.api.trial import Outcome
from sparktune.errors import UserError
from sparktune.search.plan import Plan
from sparktune.search.strategy import SuggestionRequest
from sparktune.spark.documents import digest

MOST_RUNS = 2000
# With the weights, and both in base64, this keeps a model well under an object's 1 MiB.
_MOST_PACKED_BYTES = 300_000
MOST_UNPACKED_BYTES = 32 * 2**20
_FEWEST_REPEATS, _MOST_REPEATS, _LEAST_NOISE = 6, 40, 0.015
_RUNS = TypeAdapter(list[Run])


@dataclass(frozen=True)
class ExperienceStore:
    runs: list[Run] = field(default_factory=list)
    weights: Weights | None = None

    @classmethod
    def read(cls, stored: object) -> "ExperienceStore":
        try:
            spec = ModelSpec.model_validate(stored)
            if spec.format_version > FORMAT_VERSION:
                raise UserError("ModelTooNew", f"the model has format {spec.format_version}: upgrade sparktune")
            with gzip.open(io.BytesIO(base64.b64decode(spec.experience or ""))) as packed:
                if len(text := packed.read(MOST_UNPACKED_BYTES + 1)) > MOST_UNPACKED_BYTES:
                    raise UserError("ModelTooLarge", f"the model unpacks to over {MOST_UNPACKED_BYTES // 2**20} MiB")
            return cls(_RUNS.validate_json(text) if text else [], spec.weights)
        except (ValueError, OSError, EOFError, zlib.error):
            raise _damaged() from None

    @classmethod
    def parse(cls, text: str | bytes) -> "ExperienceStore":
        try:
            return cls.read(json.loads(text))
        except ValueError:
            raise _damaged() from None

    def stored(self) -> ModelSpec:
        runs = _capped(self.runs, MOST_RUNS)
        while (
            len(packed := gzip.compress(_RUNS.dump_json(runs, by_alias=True, exclude_none=True), 6, mtime=0))
            > _MOST_PACKED_BYTES
        ):
            runs = _capped(runs, len(runs) * 9 // 10)
        return ModelSpec(runs=len(runs), experience=base64.b64encode(packed).decode(), weights=self.weights)

    def adding(self, runs: list[Run], weights: Weights | None = None) -> "ExperienceStore":
        """Runs are keyed by trial, so nothing is lost or repeated when they are added twice or beside another job's."""
        return ExperienceStore(list({run.uid: run for run in [*self.runs, *runs]}.values()), weights or self.weights)

    def prior_for(self, request: SuggestionRequest) -> "ExperienceStore":
        """Leaves out the request's own trials, and keeps local runs apart from those on a cluster."""
        own, local = {trial.uid for trial in request.trials}, bool(request.plan.baseline.local_threads)
        fits = self.weights and self.weights.signature == signature(request.plan)
        return ExperienceStore(
            [run for run in self.runs if run.uid not in own and run.local == local],
            self.weights if fits else None,
        )

    def noise(self) -> float | None:
        """Returns the standard deviation of log time among runs that this cluster has lately made more than once."""
        last: dict[object, float] = {}
        gaps = []
        for run in self.runs:
            # A tuning's first run is left out, since it may have met cold caches.
            if (
                run.outcome != Outcome.SUCCEEDED
                or run.cluster
                or not run.seconds
                or run.seconds == run.baseline_seconds
            ):
                continue
            if (key := (run.workload, run.baseline_seconds, frozenset(run.settings.items()))) in last:
                gaps.append(abs(math.log(run.seconds / last[key])))
            last[key] = run.seconds
        if len(gaps := gaps[-_MOST_REPEATS:]) < _FEWEST_REPEATS:
            return None
        # The proof allows for outliers by itself, so they must not count as noise too.
        most = 3 * max(statistics.median(gaps), _LEAST_NOISE)
        return round(max(_LEAST_NOISE, math.sqrt(statistics.fmean(min(gap, most) ** 2 for gap in gaps) / 2)), 4)

    def summary(self) -> Prior:
        return Prior(runs=len(self.runs), weights=self.weights is not None)


def _damaged() -> UserError:
    return UserError("ModelDamaged", "the model's experience cannot be read: restore or delete it")


@cache
def starting_runs(local: bool) -> list[Run]:
    """The experience that ships with sparktune. hack/starting_model.py makes it."""
    lines = resources.files(__package__).joinpath("starting_model.jsonl").read_bytes().splitlines()
    return [run for run in map(Run.model_validate_json, lines) if run.local == local]


def signature(plan: Plan) -> str:
    """Weights mean something only for the same unit cube and the same reward."""
    ranges = [(key, p.low, p.high) for key, p in plan.space.parameters.items()]
    return digest([FORMAT_VERSION, plan.spec.objective.minimize, ranges])


def runs_of(request: SuggestionRequest) -> list[Run]:
    if (reference := request.reference) is None:
        return []
    app, size, baseline_profile = request.plan.baseline, request.plan.size({}), profile(reference.status)
    runs = []
    for trial, following in zip(request.trials, [*request.trials[1:], None], strict=True):
        status = trial.status
        if status.outcome in (None, Outcome.UNSCHEDULABLE) or status.inconclusive:
            continue
        runs.append(
            Run(
                uid=trial.uid,
                workload=request.plan.workload_key,
                family=request.plan.family_key,
                local=bool(app.local_threads),
                settings=request.plan.in_force(trial.settings),
                outcome=Outcome.OUT_OF_MEMORY if status.memory_loss else status.outcome or Outcome.FAILED,
                seconds=status.seconds,
                cost=status.cost,
                baseline_seconds=reference.status.seconds or 1,
                baseline_cost=reference.status.cost or 1,
                baseline_slots=app.slots,
                baseline_memory_mib=size.total.memory_mib,
                load=trial.load,
                next_load=following.load if following else None,
                profile=baseline_profile,
            )
        )
    return runs


def _capped(runs: list[Run], most: int) -> list[Run]:
    """Drops the oldest runs of whichever job has the most, so that one job cannot crowd out the rest."""
    kept = Counter(run.workload for run in runs)
    surplus: Counter[str] = Counter()
    for _ in range(len(runs) - most):
        [(workload, _)] = kept.most_common(1)
        kept[workload] -= 1
        surplus[workload] += 1
    remaining = []
    for run in runs:
        surplus[run.workload] -= 1
        if surplus[run.workload] < 0:
            remaining.append(run)
    return remaining
