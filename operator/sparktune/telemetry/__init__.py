"""Reads event logs, a driver's REST API and log, and Prometheus."""
