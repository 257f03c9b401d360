# What is known of how settings move a job's time, before any run of it. These are rules of thumb, not
# measurements, and a few runs overrule them.
#
# Effects are in log time: for a doubling of a number, for the whole range of a fraction, or for a switch.
#
# sway   the size of effect to expect, in either direction
# lean   the effect to expect on average; for a choice, by value
# needs  what a run must have done for the setting to matter: see study/relevance.py
# joint  it takes part in sizing, where effects depend on each other

# Worked out from several settings.
slots: {sway: 0.15, lean: -0.12, joint: true}
heapASlot: {sway: 0.1, lean: -0.06, joint: true}
totalHeap: {sway: 0.05, joint: true}
parallelismASlot: {sway: 0.05, needs: [rdd], joint: true}
partitionsASlot: {sway: 0.04, needs: [sql, shuffle]}

spark.executor.instances: {sway: 0.08, joint: true}
spark.dynamicAllocation.maxExecutors: {sway: 0.08, joint: true}
spark.executor.cores: {sway: 0.08, joint: true}
spark.executor.memory: {sway: 0.08, joint: true}
spark.executor.memoryOverhead: {sway: 0.015}
spark.executor.memoryOverheadFactor: {sway: 0.015}
spark.memory.offHeap.size: {sway: 0.08, joint: true}
spark.driver.cores: {sway: 0.015}
spark.driver.memory: {sway: 0.015}
spark.driver.memoryOverhead: {sway: 0.003}
spark.driver.memoryOverheadFactor: {sway: 0.003}
spark.memory.fraction: {sway: 0.2, needs: [memoryPressure]}
spark.memory.storageFraction: {sway: 0.08, needs: [cache, memoryPressure]}

spark.default.parallelism: {sway: 0.06, lean: -0.02, needs: [rdd], joint: true}
spark.sql.shuffle.partitions: {sway: 0.04, needs: [sql, shuffle]}
spark.sql.adaptive.coalescePartitions.initialPartitionNum: {sway: 0.04, needs: [sql, shuffle]}
spark.sql.files.maxPartitionBytes: {sway: 0.04, needs: [sql]}
spark.sql.adaptive.enabled: {sway: 0.08, lean: -0.03, needs: [sql, shuffle]}
spark.sql.adaptive.advisoryPartitionSizeInBytes: {sway: 0.02, needs: [sql, shuffle]}
spark.sql.autoBroadcastJoinThreshold: {sway: 0.03, needs: [shuffleJoin]}
spark.sql.inMemoryColumnarStorage.compressed: {sway: 0.04, needs: [sql, cache]}

spark.serializer: {sway: 0.06, lean: {org.apache.spark.serializer.KryoSerializer: -0.05}, needs: [rdd]}
spark.io.compression.codec: {sway: 0.03, needs: [shuffle]}
spark.io.compression.lz4.blockSize: {sway: 0.008, needs: [shuffle]}
spark.shuffle.compress: {sway: 0.1, lean: -0.06, needs: [shuffle]}
spark.shuffle.spill.compress: {sway: 0.03, lean: -0.01, needs: [spill]}
spark.shuffle.file.buffer: {sway: 0.01, lean: -0.005, needs: [shuffle]}
spark.reducer.maxSizeInFlight: {sway: 0.01, needs: [shuffle]}
spark.rdd.compress: {sway: 0.03, needs: [rdd, cache]}
spark.broadcast.blockSize: {sway: 0.005}
spark.locality.wait: {sway: 0.015, lean: 0.01}

spark.executor.extraJavaOptions: {sway: 0.05, lean: {"-XX:+UseParallelGC": -0.03}}
spark.driver.extraJavaOptions: {sway: 0.05, lean: {"-XX:+UseParallelGC": -0.03}}
