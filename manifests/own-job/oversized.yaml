# A small daily report on far more than it needs. Tuned for cost, within a deadline.
apiVersion: v1
kind: ConfigMap
metadata:
  name: revenue-code
data:
  job.py: |
    import json, pathlib, sys
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.getOrCreate()
    orders = spark.range(20_000_000).selectExpr("pmod(hash(id), 50000) AS shop", "pmod(hash(-id), 9000) AS cents")
    shops = spark.range(50_000).selectExpr("id AS shop", "id % 40 AS region")
    revenue = orders.join(shops, "shop").groupBy("region").sum("cents").collect()
    out = pathlib.Path(sys.argv[1])
    out.mkdir(parents=True)
    (out / "revenue.json").write_text(json.dumps(sorted(revenue)))
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: ScheduledSparkApplication
metadata:
  name: revenue
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  suspend: true
  template:
    type: Python
    mode: cluster
    image: apache/spark:4.0.4
    sparkVersion: 4.0.4
    mainApplicationFile: local:///code/job.py
    arguments: [/tmp/revenue]
    volumes:
      - name: code
        configMap: {name: revenue-code}
    driver:
      cores: 2
      coreRequest: 400m
      memory: 2g
      serviceAccount: spark-operator-spark
      volumeMounts: [{name: code, mountPath: /code}]
    executor:
      instances: 3
      cores: 2
      coreRequest: 400m
      memory: 2g
      volumeMounts: [{name: code, mountPath: /code}]
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningJob
metadata:
  name: revenue
spec:
  workload:
    applicationRef: {kind: ScheduledSparkApplication, name: revenue}
    safeToRerun: true
    trialOverrides:
      arguments: ["/tmp/tuning/${trial}"]
  objective: {minimize: cost, deadline: 90s}
  budget: {steps: 4}
