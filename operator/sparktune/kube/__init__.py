"""Provides the Kubernetes client, a cache of watched objects and a work queue. It knows nothing of Spark."""
