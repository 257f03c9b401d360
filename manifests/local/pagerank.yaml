# sparktune tune manifests/local/pagerank.yaml
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningJob
metadata:
  name: pagerank
spec:
  workload:
    hibench: {name: pagerank, size: tiny}
  budget: {steps: 5}
