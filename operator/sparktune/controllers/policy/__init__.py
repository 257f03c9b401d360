"""Reconciles a SparkTuningPolicy."""
