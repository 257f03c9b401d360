apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningJob
metadata:
  name: pagerank
spec:
  workload:
    hibench:
      name: pagerank
      size: tiny
      application:
        # Many older jobs have this. With Spark's defaults, a job this small has nothing safe to gain.
        sparkConf: {spark.sql.adaptive.enabled: "false"}
        # Small requests and limits, so that it fits a two-core kind cluster. Drop both on a real one.
        driver: {coreRequest: 200m}
        executor: {coreRequest: 200m}
  limits: {cores: 1, memory: 8Gi}
