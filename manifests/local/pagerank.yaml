# sparktune tune manifests/local/pagerank.yaml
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
        # Many older jobs have this. With Spark's defaults, a job this small has nothing to mend.
        sparkConf: {spark.sql.adaptive.enabled: "false"}
