# The settings that sparktune may tune. None changes what a query means.
#
# kind      count, fraction, size, time, flag or choice
# unit      what values are held and written in; bare: the unit of a number with no suffix, if it differs
# default   Spark's own; defaults: from which version another one holds. None: it follows from the job.
# range     searched by default, widened to take in the job's own value
# around    instead of range: factors of the job's own value
# valid     what Spark accepts
# scale     log or linear
# inert     when it has no effect: see CONDITIONS in parameters.py
# optional  searched only when `parameters` names it
# layout    it moves partition or core counts, and so sampling, float sums and file counts

spark.executor.instances:
  {kind: count, default: "1", around: [0.1, 4], valid: [1, 100000], layout: true, inert: [local, dynamicAllocation]}
spark.dynamicAllocation.maxExecutors:
  {kind: count, around: [0.1, 4], valid: [1, 100000], layout: true, inert: [local, fixedAllocation]}
spark.executor.cores:
  {kind: count, default: "1", around: [0.2, 4], valid: [1, 1024], layout: true, inert: [local]}
spark.executor.memory:
  {kind: size, unit: m, default: 1g, around: [0.125, 8], valid: [512m, 16t], step: 64, inert: [local]}
spark.executor.memoryOverhead:
  kind: size
  unit: m
  around: [0.25, 4]
  valid: [384m, 16t]
  step: 64
  aliases: [spark.yarn.executor.memoryOverhead]
  inert: [local, executorOverheadByFactor]
spark.executor.memoryOverheadFactor:
  {kind: fraction, range: [0.1, 1], valid: [0.05, 10], step: 0.05, scale: linear, inert: [local, executorOverheadFixed]}
spark.memory.offHeap.size:
  {kind: size, unit: m, bare: b, around: [0.125, 8], valid: [64m, 16t], step: 64, inert: [local, noOffHeap]}
spark.driver.cores:
  {kind: count, default: "1", around: [0.2, 2], valid: [1, 1024], inert: [local]}
spark.driver.memory:
  {kind: size, unit: m, default: 1g, around: [0.125, 8], valid: [512m, 16t], step: 64}
spark.driver.memoryOverhead:
  kind: size
  unit: m
  around: [0.25, 4]
  valid: [384m, 16t]
  step: 64
  aliases: [spark.yarn.driver.memoryOverhead]
  inert: [local, driverOverheadByFactor]
spark.driver.memoryOverheadFactor:
  {kind: fraction, range: [0.1, 1], valid: [0.05, 10], step: 0.05, scale: linear, inert: [local, driverOverheadFixed]}
spark.memory.fraction:
  {kind: fraction, default: "0.6", range: [0.4, 0.8], valid: [0.05, 0.95], step: 0.05, scale: linear}
spark.memory.storageFraction:
  {kind: fraction, default: "0.5", range: [0.2, 0.8], valid: [0, 0.95], step: 0.05, scale: linear}

spark.default.parallelism:
  {kind: count, around: [0.25, 8], valid: [1, 1000000], layout: true}
spark.sql.shuffle.partitions:
  {kind: count, default: "200", around: [0.01, 10], valid: [1, 1000000], layout: true, inert: [initialPartitions]}
spark.sql.adaptive.coalescePartitions.initialPartitionNum:
  {kind: count, around: [0.01, 10], valid: [1, 1000000], layout: true, inert: [noInitialPartitions]}
spark.sql.files.maxPartitionBytes:
  {kind: size, unit: m, bare: b, default: 128m, range: [16m, 512m], valid: [1m, 64g], step: 8, layout: true}
spark.sql.adaptive.enabled:
  {kind: flag, default: "true", layout: true}
spark.sql.adaptive.advisoryPartitionSizeInBytes:
  {kind: size, unit: m, bare: b, default: 64m, range: [8m, 256m], valid: [1m, 64g], step: 8, layout: true, inert: [notAdaptive]}
spark.sql.autoBroadcastJoinThreshold:
  {kind: size, unit: m, bare: b, default: 10m, range: [1m, 128m], valid: [1m, 8g]}
spark.sql.inMemoryColumnarStorage.compressed:
  {kind: flag, default: "true"}

spark.serializer:
  kind: choice
  default: org.apache.spark.serializer.JavaSerializer
  choices: [org.apache.spark.serializer.JavaSerializer, org.apache.spark.serializer.KryoSerializer]
spark.io.compression.codec:
  {kind: choice, default: lz4, choices: [lz4, snappy, zstd]}
spark.io.compression.lz4.blockSize:
  {kind: size, unit: k, bare: b, default: 32k, range: [16k, 512k], valid: [1k, 32m], step: 16, inert: [notLz4]}
spark.shuffle.compress:
  {kind: flag, default: "true"}
spark.shuffle.spill.compress:
  {kind: flag, default: "true"}
spark.shuffle.file.buffer:
  {kind: size, unit: k, default: 32k, range: [16k, 1m], valid: [1k, 1g], step: 16}
spark.reducer.maxSizeInFlight:
  {kind: size, unit: m, default: 48m, range: [16m, 128m], valid: [1m, 2g], step: 8, aliases: [spark.reducer.maxMbInFlight], inert: [local]}
spark.rdd.compress:
  {kind: flag, default: "false", defaults: {"4.3": "true"}}
spark.broadcast.blockSize:
  {kind: size, unit: m, bare: k, default: 4m, range: [1m, 16m], valid: [1m, 1g], inert: [local]}
spark.locality.wait:
  {kind: time, unit: ms, default: 3s, range: [0s, 6s], valid: [0s, 1h], step: 500, scale: linear, inert: [local]}

# The garbage collector. The empty value leaves the choice to the JVM.
spark.executor.extraJavaOptions:
  {kind: choice, default: "", choices: ["", "-XX:+UseParallelGC", "-XX:+UseG1GC"], inert: [local, ownJavaOptions]}
spark.driver.extraJavaOptions:
  {kind: choice, default: "", choices: ["", "-XX:+UseParallelGC", "-XX:+UseG1GC"], inert: [cluster, ownJavaOptions]}

spark.broadcast.compress:
  {optional: true, kind: flag, default: "true"}
spark.kryo.unsafe:
  {optional: true, kind: flag, default: "true", inert: [notKryo]}
spark.kryoserializer.buffer:
  {optional: true, kind: size, unit: k, default: 64k, range: [32k, 1m], valid: [1k, 16m], step: 32, inert: [notKryo]}
spark.kryoserializer.buffer.max:
  {optional: true, kind: size, unit: m, default: 64m, range: [32m, 512m], valid: [16m, 2047m], step: 16, inert: [notKryo]}
spark.shuffle.sort.bypassMergeThreshold:
  {optional: true, kind: count, default: "200", range: [10, 1000], valid: [1, 100000]}
spark.sql.adaptive.coalescePartitions.enabled:
  {optional: true, kind: flag, default: "true", layout: true, inert: [notAdaptive]}
spark.sql.adaptive.coalescePartitions.parallelismFirst:
  {optional: true, kind: flag, default: "true", layout: true, inert: [notAdaptive]}
spark.sql.adaptive.skewJoin.enabled:
  {optional: true, kind: flag, default: "true", layout: true, inert: [notAdaptive]}
spark.sql.execution.arrow.maxRecordsPerBatch:
  {optional: true, kind: count, default: "10000", range: [1000, 100000], valid: [1, 10000000]}
spark.sql.files.openCostInBytes:
  {optional: true, kind: size, unit: m, bare: b, default: 4m, range: [1m, 32m], valid: [1m, 1g], layout: true}
spark.sql.inMemoryColumnarStorage.batchSize:
  {optional: true, kind: count, default: "10000", range: [1000, 100000], valid: [1, 10000000]}
spark.sql.join.preferSortMergeJoin:
  {optional: true, kind: flag, default: "true"}
spark.sql.parquet.columnarReaderBatchSize:
  {optional: true, kind: count, default: "4096", range: [512, 32768], valid: [1, 1000000]}
spark.sql.parquet.enableVectorizedReader:
  {optional: true, kind: flag, default: "true"}
spark.sql.codegen.wholeStage:
  {optional: true, kind: flag, default: "true"}
spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes:
  {optional: true, kind: size, unit: m, bare: b, default: 256m, range: [16m, 1g], valid: [1m, 64g], layout: true, inert: [notAdaptive]}
spark.io.compression.zstd.level:
  {optional: true, kind: count, default: "1", range: [1, 6], valid: [1, 22], scale: linear}
spark.python.worker.reuse:
  {optional: true, kind: flag, default: "true"}
spark.task.cpus:
  {optional: true, kind: count, default: "1", around: [0.1, 1], valid: [1, 1024], layout: true}
