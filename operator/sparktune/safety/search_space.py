"""Takes out of a search space what no run could show to be safe, so that no step is wasted on it."""

from collections import defaultdict
from dataclasses import replace

from sparktune.errors import UserError
from sparktune.safety import Evidence, Violation, check
from sparktune.spark.application import Application
from sparktune.spark.space import Parameter, Space


def safe_space(app: Application, space: Space, evidence: Evidence) -> tuple[Space, list[str]]:
    """Returns the narrowed space, and a note on each reason why settings were left out of it."""
    kept, left_out = [], defaultdict(list)
    for parameter in space.parameters.values():
        narrowed, violation = _narrowed(app, parameter, evidence)
        if narrowed:
            kept.append(narrowed)
        elif violation and parameter.forced:
            raise UserError("InvalidParameter", f"the range of {parameter.key} is not safe: {violation.reason}")
        elif violation:
            left_out[violation.reason].append(parameter.key)
    notes = [f"Not searched: {', '.join(keys)}. {why[0].upper()}{why[1:]}." for why, keys in left_out.items()]
    return Space(kept), notes


def _narrowed(app: Application, parameter: Parameter, evidence: Evidence) -> tuple[Parameter | None, Violation | None]:
    setting = parameter.setting

    def lasting(number: float) -> list[Violation]:
        return [each for each in check(app, {parameter.key: setting.write(number)}, evidence) if each.lasting]

    if not setting.numeric:
        refused = {choice: found[0] for index, choice in enumerate(setting.choices) if (found := lasting(index))}
        if not refused:
            return parameter, None
        choices = [choice for choice in setting.choices if choice not in refused]
        if len(choices) < 2:
            return None, next(iter(refused.values()))
        baseline = choices.index(setting.write(parameter.baseline))
        return Parameter(replace(setting, choices=choices), 0, len(choices) - 1, baseline), None
    if found := lasting(parameter.high):
        return None, found[0]
    floors = [parameter.baseline if each.nearest is None else each.nearest for each in lasting(parameter.low)]
    return replace(parameter, low=max([parameter.low, *floors])), None
