apiVersion: v2
name: sparktune
description: Makes Spark jobs on Kubernetes faster or cheaper, and proves it
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
