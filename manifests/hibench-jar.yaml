# HiBench's own TeraSort. Compile HiBench's unmodified source against Spark 3.5.10 and Scala 2.12, and put the jar
# in an image of that Spark. Generate the input with Hadoop's teragen, and put your own locations below.
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningJob
metadata:
  name: hibench-terasort
spec:
  workload:
    template:
      type: Scala
      mode: cluster
      sparkVersion: 3.5.10
      image: registry.example.com/spark-hibench:3.5.10
      mainClass: com.intel.hibench.sparkbench.micro.ScalaTeraSort
      mainApplicationFile: local:///opt/hibench/sparkbench-assembly-8.0-SNAPSHOT-dist.jar
      arguments: [s3a://benchmarks/terasort/input, s3a://benchmarks/terasort/output]
      sparkConf:
        # TeraSort sorts into half this many partitions, as long as no properties file sets
        # hibench.default.shuffle.parallelism. HiBench's own conf/hibench.conf does set it.
        spark.default.parallelism: "16"
      driver:
        serviceAccount: spark-operator-spark
        memory: 1g
        env:
          # HiBench crashes without this list of properties files. TeraSort needs none, and a comma lists none.
          - {name: SPARKBENCH_PROPERTIES_FILES, value: ","}
      executor:
        instances: 2
        cores: 2
        memory: 4g
    safeToRerun: true
    trialOverrides:
      # It refuses an output folder that exists.
      arguments: [s3a://benchmarks/terasort/input, "s3a://benchmarks/terasort/${trial}"]
  limits: {cores: 16, memory: 32Gi}
