"""The Kubernetes client, a cache of watched objects, and a work queue. Nothing here knows of Spark."""
