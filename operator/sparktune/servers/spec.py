"""Defines and reads the file that configures `sparktune control`."""

import itertools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sparktune.api.base import Scalar, UserModel
from sparktune.api.documents import read_documents
from sparktune.errors import UserError
from sparktune.spark import units
from sparktune.telemetry.promql import Endpoint
from sparktune_rl.throughput import Bounds, Decay

Seconds = Annotated[
    float, BeforeValidator(lambda v: units.time_seconds(v, "s") if isinstance(v, str) else v), Field(gt=0)
]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Values = dict[str, dict[str, int]]  # The keys are a tier's name and then a parameter's name.


class Parameter(UserModel):
    min: int = Field(ge=0)
    max: int
    start: int
    """This is the value that the server has now."""
    relief: Literal["up", "down"] = "up"
    """This direction is expected to improve the service. The controller reverses it if it proves wrong."""
    scale: float = Field(1, gt=0, le=10)
    """This says how far this parameter moves, relative to the others."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not self.min <= self.start <= self.max or self.min == self.max:
            raise ValueError("min must be below max, and start within them")
        return self

    def position(self, value: int) -> float:
        """Maps the range to [0, 1] logarithmically, so that a step matters as much at 5 workers as at 500."""
        return math.log((value + 1) / (self.min + 1)) / math.log((self.max + 1) / (self.min + 1))

    def value(self, position: float) -> int:
        return round((self.min + 1) * math.pow((self.max + 1) / (self.min + 1), position)) - 1


class Tier(UserModel):
    name: Identifier
    template: Path
    """This is the server's config file, with ${name} in place of each parameter."""
    config: Path
    """The rendered template is written to this path."""
    reload: list[Scalar] = Field(min_length=1)
    """This command reloads the server. It runs without a shell."""
    load: str | None = None
    """This PromQL query gives the tier's load. Each tier's parameters move in proportion to its load."""
    parameters: dict[Identifier, Parameter] = Field(min_length=1, max_length=20)
    order: list[list[Identifier]] = Field(default_factory=list)
    """Each list's parameters are kept in strictly increasing order."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        for low, high in self.pairs:
            if unknown := {low, high} - self.parameters.keys():
                raise ValueError(f"order names {unknown.pop()}, which is not among the parameters")
            below, above = self.parameters[low], self.parameters[high]
            if below.start >= above.start or below.min >= above.min:
                raise ValueError(f"order needs the min and the start of {low} below those of {high}")
        return self

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [pair for chain in self.order for pair in itertools.pairwise(chain)]

    def in_order(self, values: dict[str, int]) -> dict[str, int]:
        """Lowers the first parameter of each pair that is out of order. It stays in range, as its min is lower too."""
        values = dict(values)
        while clash := next(((low, high) for low, high in self.pairs if values[low] >= values[high]), None):
            values[clash[0]] = values[clash[1]] - 1
        return values


class ServiceLevel(UserModel):
    soft: Seconds
    hard: Seconds
    decay: Decay = "linear"

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.soft > self.hard:
            raise ValueError("soft is above hard")
        return self

    def as_bounds(self) -> Bounds:
        return Bounds(self.soft, self.hard, self.decay)


class ControlSpec(UserModel):
    prometheus: Endpoint
    histogram: str = Field(pattern=r"^[A-Za-z_:][A-Za-z0-9_:]*$")
    """This names a histogram of response times in seconds, without the _bucket suffix."""
    labels: dict[Identifier, Scalar] = Field(default_factory=dict)
    bounds: ServiceLevel
    goal: Literal["effectiveThroughput", "meanResponseTime"] = "effectiveThroughput"
    period: Seconds = 60
    fewest_requests: int = Field(20, ge=1)
    state: Path | None = None
    tiers: list[Tier] = Field(min_length=1, max_length=10)

    @model_validator(mode="after")
    def _check_required_and_unique(self) -> Self:
        if not self.prometheus.url:
            raise ValueError("prometheus.url is required")
        if len({tier.name for tier in self.tiers}) < len(self.tiers):
            raise ValueError("two tiers have one name")
        if len({tier.load is None for tier in self.tiers}) > 1:
            raise ValueError("give every tier a load, or none")
        return self

    @property
    def parameters(self) -> list[tuple[Tier, str, Parameter]]:
        """Lists the parameters of all tiers, in the order in which the controller sees them."""
        return [(tier, name, parameter) for tier in self.tiers for name, parameter in tier.parameters.items()]

    def positions(self, values: Values) -> list[float]:
        return [parameter.position(values[tier.name][name]) for tier, name, parameter in self.parameters]

    def values(self, numbers: Iterable[int]) -> Values:
        """Groups one number for each of `parameters` by tier, and enforces each tier's order."""
        remaining = iter(numbers)
        return {tier.name: tier.in_order({name: next(remaining) for name in tier.parameters}) for tier in self.tiers}


def read_spec(path: Path) -> ControlSpec:
    """Relative paths in the file are resolved against the file's own folder."""
    documents = read_documents(path)
    if len(documents) != 1:
        raise UserError("InvalidFile", f"expected one YAML map in {path}, and found {len(documents)}")
    spec, home = ControlSpec.parse(documents[0], root=()), path.absolute().parent
    spec.state = home / (spec.state or f"{path.stem}.state.json")
    endpoint = spec.prometheus
    endpoint.ca_file = endpoint.ca_file and home / endpoint.ca_file
    endpoint.credentials_folder = endpoint.credentials_folder and home / endpoint.credentials_folder
    for tier in spec.tiers:
        tier.template, tier.config = home / tier.template, home / tier.config
    written = [tier.config.resolve() for tier in spec.tiers] + [spec.state.resolve()]
    if len(set(written)) < len(written) or set(written) & {path.resolve(), *(t.template.resolve() for t in spec.tiers)}:
        raise UserError("InvalidSpec", "each tier's config, and the state, must be a file of its own, and no template")
    return spec
