# What is known of how settings move a job's time, before any run of it. These are rules of thumb, not
# measurements, and a few runs overrule them.
#
# Effects are in log time: for a doubling of a number, for the whole range of a fraction, or for a switch.
#
# prior_std   the size of effect to expect, in either direction
# prior_mean  the effect to expect on average; for a choice, by value
# needs       what a run must have done for the setting to matter: see analysis/relevance.py
# joint       it takes part in sizing, where effects depend on each other

# Worked out from several settings.
slots: {prior_std: 0.15, prior_mean: -0.12, joint: true}
heapASlot: {prior_std: 0.1, prior_mean: -0.06, joint: true}
totalHeap: {prior_std: 0.05, joint: true}
parallelismASlot: {prior_std: 0.05, needs: [rdd], joint: true}
partitionsASlot: {prior_std: 0.04, needs: [sql, shuffle]}

spark.executor.instances: {prior_std: 0.08, joint: true}
spark.dynamicAllocation.maxExecutors: {prior_std: 0.08, joint: true}
spark.executor.cores: {prior_std: 0.08, joint: true}
spark.executor.memory: {prior_std: 0.08, joint: true}
spark.executor.memoryOverhead: {prior_std: 0.015}
spark.executor.memoryOverheadFactor: {prior_std: 0.015}
spark.memory.offHeap.size: {prior_std: 0.015}
spark.driver.cores: {prior_std: 0.015}
spark.driver.memory: {prior_std: 0.015}
spark.driver.memoryOverhead: {prior_std: 0.003}
spark.driver.memoryOverheadFactor: {prior_std: 0.003}
spark.memory.fraction: {prior_std: 0.2, needs: [memoryPressure]}
spark.memory.storageFraction: {prior_std: 0.08, needs: [cache, memoryPressure]}

spark.default.parallelism: {prior_std: 0.06, prior_mean: -0.02, needs: [rdd], joint: true}
spark.sql.shuffle.partitions: {prior_std: 0.04, needs: [sql, shuffle]}
spark.sql.adaptive.coalescePartitions.initialPartitionNum: {prior_std: 0.04, needs: [sql, shuffle]}
spark.sql.files.maxPartitionBytes: {prior_std: 0.04, needs: [sql]}
spark.sql.adaptive.enabled: {prior_std: 0.08, prior_mean: -0.03, needs: [sql, shuffle]}
spark.sql.adaptive.advisoryPartitionSizeInBytes: {prior_std: 0.02, needs: [sql, shuffle]}
spark.sql.autoBroadcastJoinThreshold: {prior_std: 0.03, needs: [shuffleJoin]}
spark.sql.inMemoryColumnarStorage.compressed: {prior_std: 0.04, needs: [sql, cache]}

spark.serializer: {prior_std: 0.06, prior_mean: {org.apache.spark.serializer.KryoSerializer: -0.05}, needs: [rdd]}
spark.io.compression.codec: {prior_std: 0.03, needs: [shuffle]}
spark.io.compression.lz4.blockSize: {prior_std: 0.008, needs: [shuffle]}
spark.shuffle.compress: {prior_std: 0.1, prior_mean: -0.06, needs: [shuffle]}
spark.shuffle.spill.compress: {prior_std: 0.03, prior_mean: -0.01, needs: [spill]}
spark.shuffle.file.buffer: {prior_std: 0.01, prior_mean: -0.005, needs: [shuffle]}
spark.reducer.maxSizeInFlight: {prior_std: 0.01, needs: [shuffle]}
spark.rdd.compress: {prior_std: 0.03, needs: [rdd, cache]}
spark.broadcast.blockSize: {prior_std: 0.005}
spark.locality.wait: {prior_std: 0.015, prior_mean: 0.01}

spark.executor.extraJavaOptions: {prior_std: 0.05, prior_mean: {"-XX:+UseParallelGC": -0.03}}
spark.driver.extraJavaOptions: {prior_std: 0.05, prior_mean: {"-XX:+UseParallelGC": -0.03}}
