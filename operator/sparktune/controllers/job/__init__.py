"""Reconciles a SparkTuningJob."""
