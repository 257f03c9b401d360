# HiBench's own TeraSort. Build an image with HiBench's jar on a Spark that it supports (3.1 at the
# latest), generate the input with Hadoop's teragen, and put your own locations below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sparkbench
data:
  sparkbench.conf: |
    sparkbench.inputformat Sequence
    sparkbench.outputformat Sequence
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningJob
metadata:
  name: hibench-terasort
spec:
  workload:
    template:
      type: Scala
      mode: cluster
      sparkVersion: 3.1.3
      image: registry.example.com/spark-hibench:3.1.3
      mainClass: com.intel.hibench.sparkbench.micro.ScalaTeraSort
      mainApplicationFile: local:///opt/hibench/sparkbench-assembly-8.0-SNAPSHOT-dist.jar
      arguments: [s3a://benchmarks/terasort/input, s3a://benchmarks/terasort/output]
      sparkConf:
        # TeraSort sorts into half this many partitions.
        spark.default.parallelism: "16"
      volumes:
        - name: sparkbench
          configMap: {name: sparkbench}
      driver:
        serviceAccount: spark-operator-spark
        memory: 1g
        # HiBench's classes crash without this variable.
        env: &properties
          - {name: SPARKBENCH_PROPERTIES_FILES, value: /etc/sparkbench/sparkbench.conf}
        volumeMounts: &mounts
          - {name: sparkbench, mountPath: /etc/sparkbench}
      executor:
        instances: 2
        cores: 2
        memory: 4g
        env: *properties
        volumeMounts: *mounts
    safeToRerun: true
    trialOverrides:
      # It refuses an output folder that exists.
      arguments: [s3a://benchmarks/terasort/input, "s3a://benchmarks/terasort/${trial}"]
  limits: {cores: 16, memory: 32Gi}
  parameters:
    # Spark knows these from 3.3 on.
    spark.driver.memoryOverheadFactor: {pinned: true}
    spark.executor.memoryOverheadFactor: {pinned: true}
