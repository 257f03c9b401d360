# Jobs with ordinary mistakes. `fixed` is laid over `baseline`, and a control has none. The fixes are model-labelled.

# One partition, left over from a test, so the window runs on one core.
sessions:
  baseline: {spark.driver.memory: 2g, spark.sql.shuffle.partitions: 1}
  fixed: {spark.sql.shuffle.partitions: 200}

# A split that is smaller than the cost of opening a file gives each file a task of its own.
sensor_files:
  baseline: {spark.driver.memory: 2g, spark.sql.files.maxPartitionBytes: 1m}
  fixed: {spark.sql.files.maxPartitionBytes: 128m}

# A compression level that is meant for archives. Each partition has a compressor of its own, so there are only 8.
distinct_orders:
  baseline:
    spark.driver.memory: 2g
    spark.sql.shuffle.partitions: 8
    spark.io.compression.codec: zstd
    spark.io.compression.zstd.level: 15
  fixed: {spark.io.compression.codec: lz4}

# A workaround for an old bug, never taken out.
price_bands:
  baseline: {spark.driver.memory: 2g, spark.sql.codegen.wholeStage: false}
  fixed: {spark.sql.codegen.wholeStage: true}

# A threshold without a unit, meant as megabytes and read as bytes.
shipments:
  baseline: {spark.driver.memory: 2g, spark.sql.autoBroadcastJoinThreshold: 50}
  fixed: {spark.sql.autoBroadcastJoinThreshold: 50m}

# Python workers that were made to restart, to cure a leak that is long gone.
word_counts:
  baseline: {spark.driver.memory: 2g, spark.default.parallelism: 24, spark.python.worker.reuse: false}
  fixed: {spark.default.parallelism: 4, spark.python.worker.reuse: true}

# Two mistakes at once, both copied from a far larger job.
returns:
  baseline:
    spark.driver.memory: 2g
    spark.sql.autoBroadcastJoinThreshold: -1
    spark.sql.shuffle.partitions: 800
    spark.sql.adaptive.coalescePartitions.enabled: false
  fixed: {spark.sql.autoBroadcastJoinThreshold: 10m, spark.sql.adaptive.coalescePartitions.enabled: true}

# Two cores for each task, meant for a library that the job no longer calls.
fingerprints:
  baseline: {spark.driver.memory: 2g, spark.task.cpus: 2}
  fixed: {spark.task.cpus: 1}

# The row-by-row reader, switched on to get round one column of decimals.
wide_table:
  baseline: {spark.driver.memory: 2g, spark.sql.parquet.enableVectorizedReader: false}
  fixed: {spark.sql.parquet.enableVectorizedReader: true}

# The control. Its skew is in the data, and too small for adaptive execution to split.
hot_customer:
  baseline: {spark.driver.memory: 2g}
