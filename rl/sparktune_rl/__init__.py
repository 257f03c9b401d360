"""Learning algorithms that work on plain vectors. This package knows nothing of Spark or Kubernetes."""
