"""Learning on unit vectors. Nothing here knows of Spark or Kubernetes."""
