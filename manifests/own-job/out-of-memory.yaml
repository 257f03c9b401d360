# A job whose one large group no longer fits its executor's heap. Higher limits let it be rescued.
apiVersion: v1
kind: ConfigMap
metadata:
  name: archive-code
data:
  job.py: |
    import pathlib, sys
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.getOrCreate()
    documents = spark.range(0, 200, 1, 1).selectExpr("repeat(md5(string(id)), 32768) AS body")
    [[digest]] = documents.selectExpr("md5(array_join(collect_list(body), ''))").collect()
    out = pathlib.Path(sys.argv[1])
    out.mkdir(parents=True)
    (out / "digest").write_text(str(digest))
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: ScheduledSparkApplication
metadata:
  name: archive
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
    arguments: [/tmp/archive]
    volumes:
      - name: code
        configMap: {name: archive-code}
    driver:
      coreRequest: 200m
      memory: 1g
      serviceAccount: spark-operator-spark
      volumeMounts: [{name: code, mountPath: /code}]
    executor:
      instances: 1
      coreRequest: 200m
      memory: 512m
      volumeMounts: [{name: code, mountPath: /code}]
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningJob
metadata:
  name: archive
spec:
  workload:
    applicationRef: {kind: ScheduledSparkApplication, name: archive}
    safeToRerun: true
    trialOverrides:
      arguments: ["/tmp/tuning/${trial}"]
  limits: {memory: 8Gi}
  budget: {steps: 3}
