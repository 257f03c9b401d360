"""A SparkTuningPolicy as the operator holds it for one pass."""

from functools import cached_property

from sparktune.api.base import MANAGED_BY, POLICY_LABEL, POLICY_UID_LABEL
from sparktune.api.policy import PolicySpec
from sparktune.controllers.kinds import POLICY
from sparktune.controllers.resource import Resource


class Policy(Resource):
    kind = POLICY

    @cached_property
    def spec(self) -> PolicySpec:
        return PolicySpec.parse(self.body["spec"])

    @property
    def labels(self) -> dict[str, str]:
        return MANAGED_BY | {POLICY_LABEL: self.name_label, POLICY_UID_LABEL: self.uid}
