"""sparktune's own kinds."""

from sparktune.api.base import API_VERSION
from sparktune.kube.client import Kind

JOB, TRIAL, MODEL, POLICY, HISTORY = (
    Kind(API_VERSION, f"SparkTuning{name}") for name in ("Job", "Trial", "Model", "Policy", "History")
)
