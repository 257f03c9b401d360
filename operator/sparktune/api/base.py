"""Defines the base models, labels and field types that all resources share."""

import difflib
import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from sparktune.errors import UserError
from sparktune.spark.documents import digest

GROUP = "sparktune.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
FORMAT_VERSION = 1
"""This versions whatever is stored outside a resource's own fields: baselines, experience and local state."""

JOB_LABEL = f"{GROUP}/job"
JOB_UID_LABEL = f"{GROUP}/job-uid"
TRIAL_LABEL = f"{GROUP}/trial"
POLICY_LABEL = f"{GROUP}/policy"
POLICY_UID_LABEL = f"{GROUP}/policy-uid"
OPT_IN_LABEL = f"{GROUP}/tune"
MANAGED_BY = {"app.kubernetes.io/managed-by": "sparktune"}


def plural(kind: str) -> str:
    return f"{kind.lower()[:-1]}ies" if kind.endswith("y") else f"{kind.lower()}s"


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class UserModel(Model):
    """Validates what users write. An empty field counts as absent, and an unknown one is refused."""

    @model_validator(mode="before")
    @classmethod
    def _known_fields_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in given:
            if name not in known and name not in cls.model_fields:
                close = difflib.get_close_matches(str(name), known, 1, 0.5)
                hint = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
                raise ValueError(f"unknown field {name}; {hint}")
        return {name: value for name, value in given.items() if value is not None}

    @classmethod
    def parse(cls, given: object, root: tuple[str, ...] = ("spec",)) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = []
            for item in error.errors():
                path = ".".join(map(str, (*root, *item["loc"]))) if root or item["loc"] else "the file"
                problems.append(f"{path}: {item['msg'].removeprefix('Value error, ')}")
            raise UserError("InvalidSpec", "; ".join(problems)) from None


def rules(*pairs: tuple[str, str]) -> dict[str, Any]:
    """Turns pairs of a CEL rule and its message into a CRD's validations."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


NAME_PATTERN = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=253)]
_POSITIVE = rules(("duration(self) > duration('0s')", "must be longer than zero"))
Duration = Annotated[str, Field(pattern=r"^([0-9]{1,6}(\.[0-9]+)?[hms])+$", max_length=32, json_schema_extra=_POSITIVE)]
Scalar = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, int | float) else v)]
"""A scalar is text that YAML may have read as a number or a boolean."""


def name_stem(job_name: str, job_uid: str) -> str:
    """Returns the start of the names of a job's objects. It is a DNS label with room for Spark's suffixes."""
    readable = re.sub(r"[^a-z0-9]+", "-", job_name)
    readable = readable if readable[0].isalpha() else f"j{readable}"
    return f"{readable[:32].rstrip('-')}-{digest(job_uid, 6)}"
