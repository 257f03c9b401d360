apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningJob
metadata: {name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budget: {steps: 4, time: 24h}
  limits: {}
  model: default
  objective: {deadline: 90s, minimize: cost}
  output: {}
  parallelism: 1
  parameters: {}
  seed: 0
  strategy: auto
  suspend: false
  training: {trials: 0}
  workload:
    applicationRef: {apiGroup: sparkoperator.k8s.io, kind: ScheduledSparkApplication, name: revenue}
    safeToRerun: true
    trialOverrides:
      arguments: ['/tmp/tuning/${trial}']
      env: {}
      sparkConf: {}
status:
  baseline:
    cost: 0.00088217
    duration: 26.5s
    seconds: 26.466
    settings: {}
    trial: revenue-70079c-0
  best:
    cost: 0.00012288
    duration: 16.0s
    seconds: 15.979
    settings: {spark.driver.cores: '1', spark.driver.memory: 1024m, spark.executor.cores: '1', spark.executor.extraJavaOptions: '-XX:+UseParallelGC',
      spark.executor.instances: '1', spark.executor.memory: 576m}
    trial: revenue-70079c-2
  changes:
  - {after: '1', before: '2', key: spark.driver.cores, reason: 'Found by search in trial 2, with spark.executor.cores, spark.driver.cores,
      spark.driver.memory changed together.'}
  - {after: 1024m, before: 2048m, key: spark.driver.memory, reason: 'Found by search in trial 2, with spark.executor.cores,
      spark.driver.cores, spark.driver.memory changed together.'}
  - {after: '1', before: '2', key: spark.executor.cores, reason: 'Found by search in trial 2, with spark.executor.cores, spark.driver.cores,
      spark.driver.memory changed together.'}
  - {after: '-XX:+UseParallelGC', before: '', key: spark.executor.extraJavaOptions, reason: 'Garbage collection took 1% of
      task time, and a batch job has no use for the default collector''s short pauses.'}
  - {after: '1', before: '3', key: spark.executor.instances, reason: The slots had work for 8% of the run.}
  - {after: 576m, before: 2048m, key: spark.executor.memory, reason: 'Nothing spilled, and the largest task held 21 MiB.'}
  conditions:
  - {lastTransitionTime: '2027-01-01T06:08:09Z', message: Node load comes from Prometheus., observedGeneration: 1, reason: PrometheusAnswered,
    status: 'True', type: LoadKnown}
  - {lastTransitionTime: '2027-01-01T06:08:09Z', message: Tuning with the experience of default., observedGeneration: 1, reason: ModelRead,
    status: 'True', type: ModelUsable}
  - {lastTransitionTime: '2027-01-01T06:13:17Z', message: 'The cost is 86.1% lower (95% interval 71.4% to 93.2%, from 3 fresh
      pairs of runs).', observedGeneration: 1, reason: Improved, status: 'True', type: Ready}
  - {lastTransitionTime: '2027-01-01T06:13:17Z', message: 'The cost is 86.1% lower (95% interval 71.4% to 93.2%, from 3 fresh
      pairs of runs).', observedGeneration: 1, reason: Improved, status: 'False', type: Reconciling}
  - {lastTransitionTime: '2027-01-01T06:08:09Z', message: 'The cost is 86.1% lower (95% interval 71.4% to 93.2%, from 3 fresh
      pairs of runs).', observedGeneration: 1, reason: Improved, status: 'False', type: Stalled}
  - {lastTransitionTime: '2027-01-01T06:08:49Z', message: 'Run metrics come from the driver''s REST API. The event log was
      not read: the job writes none within the chart value eventLogs.locations.', observedGeneration: 1, reason: DriverAnswered,
    status: 'True', type: MetricsKnown}
  configMap: revenue-tuned
  gain: {highPercent: 93.2, lowPercent: 71.4, pairs: 3, percent: 86.1}
  maxLaunches: 21
  notes: []
  observedGeneration: 1
  phase: Succeeded
  prior: {runs: 0, weights: false}
  saving: 86%
  speedup: 1.66x
  spent: {coreHours: 0.05756, cost: 0.00422, seconds: 308.3}
  steps: 4/4
  trials: 11
  verdict: Improved
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-0
  uid: 15511eeb-5f8a-4358-a3b7-1a15b19eeaa3
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  load:
    max: [0.68, 1.055, 1.51]
    mean: [0.68, 1.055, 1.51]
  number: 0
  origin: baseline
  reasons: {}
  role: Baseline
  settings: {}
status:
  coreHours: 0.0123333
  cost: 0.0010333
  driver: {createdAt: '2027-01-01T06:08:14Z', endedAt: '2027-01-01T06:08:47Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-0-driver,
    node: lab, scheduledAt: '2027-01-01T06:08:14Z', startedAt: '2027-01-01T06:08:15Z'}
  finishedAt: '2027-01-01T06:08:48.527400Z'
  gibHours: 0.0863273
  launchedAt: '2027-01-01T06:08:09Z'
  metrics: {activeSeconds: 5.5, askedAt: 26.5, caches: false, gcShare: 0.007, idleShare: 0.526, inputMib: 0, largestShuffleMib: 0,
    peakHeapMib: 132.463, peakTaskMib: 21.46, shuffleJoins: false, shuffleMib: 0, skew: 1.06, source: Rest, spillMib: 0, sql: true,
    stages: 2, taskSeconds: 15.6, tasks: 12}
  nodeCpu: 0.964
  outcome: Succeeded
  runSeconds: 31
  seconds: 31
  submissionId: 9f836de6-f0a1-42c5-a8be-a26aaf4e1dfc
  wallSeconds: 39.5
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-1
  uid: 7007c74b-d1d8-4380-acab-6d6ac35b8777
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  load:
    max: [1.945, 1.325, 1.58]
    mean: [1.945, 1.325, 1.58]
  number: 1
  origin: diagnosis
  reasons: {spark.executor.extraJavaOptions: 'Garbage collection took 1% of task time, and a batch job has no use for the
      default collector''s short pauses.', spark.executor.instances: The slots had work for 8% of the run., spark.executor.memory: 'Nothing
      spilled, and the largest task held 21 MiB.'}
  role: Step
  settings: {spark.executor.extraJavaOptions: '-XX:+UseParallelGC', spark.executor.instances: '1', spark.executor.memory: 576m}
status:
  coreHours: 0.0034444
  cost: 0.00025343
  driver: {createdAt: '2027-01-01T06:08:52Z', endedAt: '2027-01-01T06:09:11Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-1-driver,
    node: lab, scheduledAt: '2027-01-01T06:08:52Z', startedAt: '2027-01-01T06:08:53Z'}
  finishedAt: '2027-01-01T06:09:12.735444Z'
  gibHours: 0.0179017
  launchedAt: '2027-01-01T06:08:49Z'
  metrics: {activeSeconds: 1.5, askedAt: 15.4, caches: false, gcShare: 0, idleShare: 0.527, inputMib: 0, largestShuffleMib: 0,
    peakTaskMib: 0, shuffleJoins: false, shuffleMib: 0, skew: 1.01, source: Rest, spillMib: 0, sql: true, stages: 1, taskSeconds: 1.4,
    tasks: 2}
  nodeCpu: 0.928
  outcome: Succeeded
  runSeconds: 18
  seconds: 18
  submissionId: cec2a1a1-100f-4ab2-96c6-4183577711e4
  wallSeconds: 23.7
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-10
  uid: 1fa76044-813d-4689-82e0-d3e9d665f218
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  candidate: 2
  load:
    max: [2.175, 1.735, 1.68]
    mean: [2.175, 1.735, 1.68]
  number: 10
  origin: baseline
  reasons: {}
  role: Confirmation
  settings: {}
status:
  coreHours: 0.0093333
  cost: 0.00076664
  driver: {createdAt: '2027-01-01T06:12:49Z', endedAt: '2027-01-01T06:13:15Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-10-driver,
    node: lab, scheduledAt: '2027-01-01T06:12:49Z', startedAt: '2027-01-01T06:12:50Z'}
  finishedAt: '2027-01-01T06:13:16.307277Z'
  gibHours: 0.0653288
  launchedAt: '2027-01-01T06:12:46Z'
  nodeCpu: 0.971
  outcome: Succeeded
  runSeconds: 23
  seconds: 23
  submissionId: ada16639-58cc-4562-b103-f8d8f885a0d2
  wallSeconds: 30.3
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-2
  uid: 2191a080-4083-4562-a36f-f57434a71f92
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  load:
    max: [1.93, 1.37, 1.59]
    mean: [1.93, 1.37, 1.59]
  number: 2
  origin: twin-q
  reasons: {spark.driver.cores: 'Found by search in trial 2, with spark.executor.cores, spark.driver.cores, spark.driver.memory
      changed together.', spark.driver.memory: 'Found by search in trial 2, with spark.executor.cores, spark.driver.cores,
      spark.driver.memory changed together.', spark.executor.cores: 'Found by search in trial 2, with spark.executor.cores,
      spark.driver.cores, spark.driver.memory changed together.'}
  role: Step
  settings: {spark.driver.cores: '1', spark.driver.memory: 1024m, spark.executor.cores: '1', spark.executor.extraJavaOptions: '-XX:+UseParallelGC',
    spark.executor.instances: '1', spark.executor.memory: 576m}
status:
  coreHours: 0.0017778
  cost: 0.00013073
  driver: {createdAt: '2027-01-01T06:09:18Z', endedAt: '2027-01-01T06:09:37Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-2-driver,
    node: lab, scheduledAt: '2027-01-01T06:09:18Z', startedAt: '2027-01-01T06:09:19Z'}
  finishedAt: '2027-01-01T06:09:37.724679Z'
  gibHours: 0.0107712
  launchedAt: '2027-01-01T06:09:15Z'
  metrics: {activeSeconds: 1.1, askedAt: 13.1, caches: false, gcShare: 0, idleShare: 0.247, inputMib: 0, largestShuffleMib: 0,
    peakTaskMib: 0, shuffleJoins: false, shuffleMib: 0, skew: 1.93, source: Rest, spillMib: 0, sql: true, stages: 1, taskSeconds: 0.8,
    tasks: 2}
  nodeCpu: 0.914
  outcome: Succeeded
  runSeconds: 17
  seconds: 17
  submissionId: 6677ae50-30d1-4520-85a2-9948617e9578
  wallSeconds: 22.7
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-3
  uid: bc9b98fa-97e1-4f61-bbaf-0384616b5254
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  load:
    max: [1.995, 1.44, 1.61]
    mean: [1.995, 1.44, 1.61]
  number: 3
  origin: smaller-driver
  reasons: {spark.driver.memory: The job still ends in time with less.}
  role: Step
  settings: {spark.driver.cores: '1', spark.driver.memory: 512m, spark.executor.cores: '1', spark.executor.extraJavaOptions: '-XX:+UseParallelGC',
    spark.executor.instances: '1', spark.executor.memory: 576m}
status:
  coreHours: 0.0018889
  cost: 0.00013924
  driver: {createdAt: '2027-01-01T06:09:42Z', endedAt: '2027-01-01T06:10:03Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-3-driver,
    node: lab, scheduledAt: '2027-01-01T06:09:42Z', startedAt: '2027-01-01T06:09:43Z'}
  finishedAt: '2027-01-01T06:10:04.717886Z'
  gibHours: 0.0084896
  launchedAt: '2027-01-01T06:09:38Z'
  metrics: {activeSeconds: 2.3, askedAt: 17.8, caches: false, gcShare: 0, idleShare: 0.615, inputMib: 0, largestShuffleMib: 0,
    peakTaskMib: 0, shuffleJoins: false, shuffleMib: 0, skew: 1.94, source: Rest, spillMib: 0, sql: true, stages: 1, taskSeconds: 0.9,
    tasks: 2}
  nodeCpu: 0.889
  outcome: Succeeded
  runSeconds: 20
  seconds: 20
  submissionId: 560033cb-1571-4dc4-a35c-df84dba35625
  wallSeconds: 26.7
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-4
  uid: eb6f6e99-95ca-4a7b-88b9-8a0cb85f6018
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  load:
    max: [1.76, 1.44, 1.6]
    mean: [1.76, 1.44, 1.6]
  number: 4
  origin: trim
  reasons: {}
  role: Step
  settings: {spark.driver.cores: '1', spark.driver.memory: 1024m, spark.executor.cores: '1', spark.executor.instances: '1',
    spark.executor.memory: 576m}
status:
  coreHours: 0.0017222
  cost: 0.00013842
  driver: {createdAt: '2027-01-01T06:10:09Z', endedAt: '2027-01-01T06:10:28Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-4-driver,
    node: lab, scheduledAt: '2027-01-01T06:10:09Z', startedAt: '2027-01-01T06:10:10Z'}
  finishedAt: '2027-01-01T06:10:28.846976Z'
  gibHours: 0.0105108
  launchedAt: '2027-01-01T06:10:05Z'
  metrics: {activeSeconds: 1.8, askedAt: 15.3, caches: false, gcShare: 0, idleShare: 0.612, inputMib: 0, largestShuffleMib: 0,
    peakTaskMib: 0, shuffleJoins: false, shuffleMib: 0, skew: 1.97, source: Rest, spillMib: 0, sql: true, stages: 1, taskSeconds: 0.7,
    tasks: 2}
  nodeCpu: 0.922
  outcome: Succeeded
  runSeconds: 18
  seconds: 18
  submissionId: 8456d570-3e4f-4cd1-8812-10f704019696
  wallSeconds: 23.8
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-5
  uid: 6d53346e-a45c-4936-ae2e-bbc702715732
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  candidate: 2
  load:
    max: [1.695, 1.445, 1.6]
    mean: [1.695, 1.445, 1.6]
  number: 5
  origin: candidate
  reasons: {}
  role: Confirmation
  settings: {spark.driver.cores: '1', spark.driver.memory: 1024m, spark.executor.cores: '1', spark.executor.extraJavaOptions: '-XX:+UseParallelGC',
    spark.executor.instances: '1', spark.executor.memory: 576m}
status:
  coreHours: 0.0015556
  cost: 0.00013073
  driver: {createdAt: '2027-01-01T06:10:33Z', endedAt: '2027-01-01T06:10:50Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-5-driver,
    node: lab, scheduledAt: '2027-01-01T06:10:33Z', startedAt: '2027-01-01T06:10:33Z'}
  finishedAt: '2027-01-01T06:10:50.814264Z'
  gibHours: 0.0094729
  launchedAt: '2027-01-01T06:10:29Z'
  nodeCpu: 0.853
  outcome: Succeeded
  runSeconds: 17
  seconds: 17
  submissionId: cc27d549-18c3-4935-88dc-f7d66b5aef3f
  wallSeconds: 21.8
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-6
  uid: 32ad3f85-edae-48d8-9074-2851d2a1ce2e
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  candidate: 2
  load:
    max: [1.495, 1.415, 1.585]
    mean: [1.495, 1.415, 1.585]
  number: 6
  origin: baseline
  reasons: {}
  role: Confirmation
  settings: {}
status:
  coreHours: 0.0121111
  cost: 0.0010333
  driver: {createdAt: '2027-01-01T06:10:55Z', endedAt: '2027-01-01T06:11:28Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-6-driver,
    node: lab, scheduledAt: '2027-01-01T06:10:55Z', startedAt: '2027-01-01T06:10:56Z'}
  finishedAt: '2027-01-01T06:11:29.086819Z'
  gibHours: 0.0847719
  launchedAt: '2027-01-01T06:10:51Z'
  nodeCpu: 0.961
  outcome: Succeeded
  runSeconds: 31
  seconds: 31
  submissionId: 1a0d9c1f-2538-4147-a7ca-549297bbe78e
  wallSeconds: 38.1
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-7
  uid: a5221af3-0309-4020-ba24-9031d6474996
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  candidate: 2
  load:
    max: [2.055, 1.545, 1.62]
    mean: [2.055, 1.545, 1.62]
  number: 7
  origin: baseline
  reasons: {}
  role: Confirmation
  settings: {}
status:
  coreHours: 0.0103333
  cost: 0.00086664
  driver: {createdAt: '2027-01-01T06:11:33Z', endedAt: '2027-01-01T06:12:01Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-7-driver,
    node: lab, scheduledAt: '2027-01-01T06:11:33Z', startedAt: '2027-01-01T06:11:34Z'}
  finishedAt: '2027-01-01T06:12:02.200909Z'
  gibHours: 0.0723283
  launchedAt: '2027-01-01T06:11:29Z'
  nodeCpu: 0.968
  outcome: Succeeded
  runSeconds: 26
  seconds: 26
  submissionId: 37ca69db-9677-4fb8-9f7a-8c35691ed2e6
  wallSeconds: 33.2
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-8
  uid: 9dc3ea85-65ad-441d-b335-41faa9c3e9f0
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  candidate: 2
  load:
    max: [2.25, 1.635, 1.65]
    mean: [2.25, 1.635, 1.65]
  number: 8
  origin: candidate
  reasons: {}
  role: Confirmation
  settings: {spark.driver.cores: '1', spark.driver.memory: 1024m, spark.executor.cores: '1', spark.executor.extraJavaOptions: '-XX:+UseParallelGC',
    spark.executor.instances: '1', spark.executor.memory: 576m}
status:
  coreHours: 0.0015
  cost: 0.00011535
  driver: {createdAt: '2027-01-01T06:12:06Z', endedAt: '2027-01-01T06:12:22Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-8-driver,
    node: lab, scheduledAt: '2027-01-01T06:12:06Z', startedAt: '2027-01-01T06:12:06Z'}
  finishedAt: '2027-01-01T06:12:23.294072Z'
  gibHours: 0.0090842
  launchedAt: '2027-01-01T06:12:03Z'
  nodeCpu: 0.879
  outcome: Succeeded
  runSeconds: 15
  seconds: 15
  submissionId: cbd6c1ad-c021-4e81-95e4-639d323dd6e5
  wallSeconds: 20.3
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningTrial
metadata:
  name: revenue-70079c-9
  uid: 09a6d723-3508-438c-b5f3-d78109504af8
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
spec:
  budgetKey: f88a4c8e
  candidate: 2
  load:
    max: [2.485, 1.755, 1.69]
    mean: [2.485, 1.755, 1.69]
  number: 9
  origin: candidate
  reasons: {}
  role: Confirmation
  settings: {spark.driver.cores: '1', spark.driver.memory: 1024m, spark.executor.cores: '1', spark.executor.extraJavaOptions: '-XX:+UseParallelGC',
    spark.executor.instances: '1', spark.executor.memory: 576m}
status:
  coreHours: 0.0015556
  cost: 0.00012304
  driver: {createdAt: '2027-01-01T06:12:27Z', endedAt: '2027-01-01T06:12:44Z', ending: Completed, hostIp: 10.244.0.1, name: revenue-70079c-9-driver,
    node: lab, scheduledAt: '2027-01-01T06:12:27Z', startedAt: '2027-01-01T06:12:27Z'}
  finishedAt: '2027-01-01T06:12:45.265398Z'
  gibHours: 0.0094729
  launchedAt: '2027-01-01T06:12:24Z'
  nodeCpu: 0.867
  outcome: Succeeded
  runSeconds: 16
  seconds: 16
  submissionId: 22d5defb-69fa-4c5b-bab7-b10705906ba2
  wallSeconds: 21.3
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningModel
metadata: {name: default, uid: 0564af2c-98b4-4f10-82ca-a3ca60424114}
spec: {experience: H4sIAAAAAAAAA+2a227bRhCG34W31RJ7PvgyAVI0aJAAboEAQS6G3KVNmBJVknKcBH33DilLpiS6lQtZSdO9ECHN/DPL5S4/DEb74WuyKn1ykTClGAshI6qwQKRQloDIDGHAVMZcCAAimSWf6uamqqGP0EBdIcDIzGv0FDAvq89oV1lwPOeMK2XRXtU5VMlFAVUbZkkbuq5cXLXJxdekXUJzk4a7kK+6uknLRdvBIg/oS/qh9tx53Qwufuiah3nd9ENzKu38Mf/b29BcB/CvIEcjqmkqt1rflOieGOTe8cgQO96/HWAtSYsGnWW9GLx639tiHFyFV2ORehgsFLCquhR/QFWFqmzn/TJs/e0fVdper4qiCr2mK/scw2wo3REVZRXadA537zaqF5+7Yd6MjybXS8HDssM5pmEBWRX6de+aVZjWgL8tW5zHNu1l+SX8sk2u5V5uXJwXDW6mHNrudV0ufrvGp39dV8N+pLvicvFmeEYv62o1X0BzuX5UuGLzJUa1E7cWmhIqvIN+KermKoUl5Nch3femr+EWLh/Em/iy3ibHqeB3H3LMVH2Rj0nQlWa432/6efe7mN883M39wmz0B3d772+XZVX9o6pfwTTD78PkxuM0wa/yfkvC3frpv6rKq+sOVeN923j/6BjZZkl25jJau+GNLrvP6Sco+8SCUjpvD1+7cNc10D/ct8vNTkz+nCX1qsOh+5yXqzwPwePS9WDI64VHjWApnSV53WJqmlLKqBBilmTQ4o5fhMtd3cb88lF9VXeo1g+W9T56U2bJBWNS2z7NGmlfk3kAfOs+4KtpZ5hfKbwq9nGW4OOcsONsFjjLX3ejWepkLxB8kNlt+IED45dN3S8mejneCH342P4ixpb+YwYrBm64bSg1OTKYeOYtcttSAjlkRHsNuVCZNcacj9vs33FbGR2xHbEdsf2dYpu8f3/x0+9teHe/hX9+eQTImd0FOeVKyHOT/Eksnma56FWmF7lx9Nh8Ao5z5hhQpLekVhCpNMf6WxekUEYKCYYVjn8XHJ9wnZzj7FGOM8pl5HjkeOT4+Thu9jjOBDXfgOPHcXia4a6HvJR40WwcvGM/AcWz3GXOFkCcCYzIQjOSZVAQKqzUTGeKKxkpnijGI8QjxCPEzwZxTg8g7rg8P8SPBfEkxo3eikaxY+sJEB4yXejgHHEqB4KVd0aszRyxQPPMqkJTZiPCYyEeGR4Z/px98IP2CcMakp+d2Ecxd5LW+p7pai92134CYmuvhJA6EJAqJ9IJTSDwgJV3big3TBkRWyeR2JHYkdj/z9bJ0SSe5Lhcq9i6T65G8fueE7BccPCisIoED4FI6y1x1EjCrWKeA8sR7OdjeTyGEmEeYf7jwfw/cgzlieydoDffnFVZM55vExw4TsBuUJwzKAShgjoiKackAy4R4IJ5LY10Tkd2R3ZHdkd2Pyu7ud4ru63W+tzN7iehdxLdw8kULYarGoXv2k8AbudzEQCLbq3AEymZJ5kQikhWADj0uYLGBkpsoERuR26fuYGi9hsoTCH4zk3yo0k8yXFpe4EZoK/dKHzPcQKSUwfaGy6IUHQ4DZ6TTGFF7o1l1CkqoYh/XkaSR5JHkp+b5Ps1OeOCnr8mfwKLJ1nOzCBbI9+O4vccJ2A5Ft9GUymJZQKrcm0dsTxQ4rEe91qrgp/zIEpsp0SYR5j/eDA/pp0i9tBtvkk75fnR+/Ev6bJExg4/AAA=,
  formatVersion: 1, runs: 11}
---
apiVersion: v1
data: {baseline.json: eyJmb3JtYXRWZXJzaW9uIjogMSwgInNwZWMiOiB7ImFyZ3VtZW50cyI6IFsiL3RtcC9yZXZlbnVlIl0sICJkZXBzIjoge30sICJkcml2ZXIiOiB7ImNvcmVSZXF1ZXN0IjogIjQwMG0iLCAiY29yZXMiOiAyLCAibWVtb3J5IjogIjJnIiwgInNlcnZpY2VBY2NvdW50IjogInNwYXJrLW9wZXJhdG9yLXNwYXJrIiwgInZvbHVtZU1vdW50cyI6IFt7Im1vdW50UGF0aCI6ICIvY29kZSIsICJuYW1lIjogImNvZGUifV19LCAiZXhlY3V0b3IiOiB7ImNvcmVSZXF1ZXN0IjogIjQwMG0iLCAiY29yZXMiOiAyLCAiaW5zdGFuY2VzIjogMywgIm1lbW9yeSI6ICIyZyIsICJ2b2x1bWVNb3VudHMiOiBbeyJtb3VudFBhdGgiOiAiL2NvZGUiLCAibmFtZSI6ICJjb2RlIn1dfSwgImltYWdlIjogImxvY2FsaG9zdC9zcGFyazo0LjMuMCIsICJtYWluQXBwbGljYXRpb25GaWxlIjogImxvY2FsOi8vL2NvZGUvam9iLnB5IiwgIm1vZGUiOiAiY2x1c3RlciIsICJyZXN0YXJ0UG9saWN5Ijoge30sICJzcGFya1ZlcnNpb24iOiAiNC4zLjAiLCAidHlwZSI6ICJQeXRob24iLCAidm9sdW1lcyI6IFt7ImNvbmZpZ01hcCI6IHsibmFtZSI6ICJyZXZlbnVlLWNvZGUifSwgIm5hbWUiOiAiY29kZSJ9XX0sICJraW5kIjogIlNjaGVkdWxlZFNwYXJrQXBwbGljYXRpb24iLCAibGFiZWxzIjoge30sICJhbm5vdGF0aW9ucyI6IHt9fQ==}
immutable: true
kind: Secret
metadata:
  name: revenue-70079c-baseline
  uid: e6b550ad-0cc8-4afc-a568-8c2db30e4377
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/job: revenue, sparktune.dev/job-uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningJob, name: revenue, uid: ad178c4f-e359-40d5-861a-fce9e764efa8}
type: Opaque
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningPolicy
metadata: {name: by-six, uid: 908b1735-a8d8-4f03-87f4-c5d2e502c58b}
spec:
  limits: {}
  mode: Tune
  model: default
  objective: {deadline: 10m, minimize: duration}
  parameters: {}
  selector:
    matchLabels: {team: by-six}
status:
  conditions:
  - {lastTransitionTime: '2027-01-01T06:34:13Z', message: '`kubectl get sparktuninghistories -o wide` shows each job.', observedGeneration: 1,
    reason: Following, status: 'True', type: Ready}
  - {lastTransitionTime: '2027-01-01T06:34:13Z', message: No job is late at its limits., observedGeneration: 1, reason: WithinLimits,
    status: 'True', type: DeadlineMet}
  jobs: 1
  observedGeneration: 1
  runs: 2
  saved: 0.00567
  saving: 22%
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningPolicy
metadata: {name: nightly, uid: cd3705de-9d0c-4a68-bfc1-0d69b95cc421}
spec:
  limits: {}
  mode: Tune
  model: default
  objective: {minimize: cost}
  parameters: {}
  selector:
    matchLabels: {team: nightly}
status:
  conditions:
  - {lastTransitionTime: '2027-01-01T06:34:07Z', message: '`kubectl get sparktuninghistories -o wide` shows each job.', observedGeneration: 1,
    reason: Following, status: 'True', type: Ready}
  - {lastTransitionTime: '2027-01-01T06:34:07Z', message: Tuning with the experience of default., observedGeneration: 1, reason: ModelRead,
    status: 'True', type: ModelUsable}
  jobs: 1
  observedGeneration: 1
  runs: 9
  saved: 0.0198
  saving: 17%
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningHistory
metadata:
  name: by-six-by-six-d3be7a
  uid: b4c30ede-2bd4-4a83-836e-4ee6d44f8678
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/policy: by-six, sparktune.dev/policy-uid: 908b1735-a8d8-4f03-87f4-c5d2e502c58b}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningPolicy, name: by-six, uid: 908b1735-a8d8-4f03-87f4-c5d2e502c58b}
spec:
  cost: 0.0198815
  decision:
    fingerprint: af6287c993047a97
    meanwhile:
      purpose: Deadline
      reasons: {spark.executor.instances: 'The slowest of the last 2 runs comes to 3m20s with 2 executors, against a deadline
          of 10m00s.'}
      settings: {spark.executor.instances: '1'}
    next:
      purpose: Deadline
      reasons: {spark.executor.instances: 'The slowest of the last 2 runs comes to 3m20s with 2 executors, against a deadline
          of 10m00s.'}
      settings: {spark.executor.instances: '1'}
    policyKey: adb0e06e5d23
  finished: 2
  formatVersion: 1
  job: by-six
  message: Its good settings are spark.executor.instances=1.
  progress:
    balance: 0
    controller:
      fruitless: 0
      last:
        doubted: false
        inputs: [-0.6931471805599453, 0]
        output: -0.6931471805599454
        positions: [0.060205999132796235]
        retries: 0
      periods: 2
      rules:
      - centres: [0.5, 0]
        used: 0
        weight: 0.5
        widths: [0.3, 0.5]
      - centres: [-0.6931471805599453, 0]
        used: 2
        weight: -0.6931472480741975
        widths: [0.4158883083359672, 0.5]
      slopes: [-1]
    fingerprint: af6287c993047a97
    fruitless: 0
    good:
      costRatio: 1
      origin: deadline
      outcome: Succeeded
      reasons: {spark.executor.instances: 'The slowest of the last 2 runs comes to 3m20s with 2 executors, against a deadline
          of 10m00s.'}
      settings: {spark.executor.instances: '1'}
      since: 0
      timeRatio: 1
    harms: 0
    need: {heapACoreMib: 0, heapMib: 0, ranOut: false, readings: 0}
    policyKey: adb0e06e5d23
    resting: false
    steps: 0
    tried: []
    withdrawn: []
  runs:
  - fingerprint: af6287c993047a97
    generation: 1
    name: by-six-1009
    number: 0
    purpose: Own
    settings: {}
    status: {coreHours: 0, cost: 0.012774, finishedAt: '2027-01-01T06:34:13.322497Z', gibHours: 0, launchedAt: '2027-01-01T06:34:13Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: 42c10cba-5711-4f4a-b290-f670c8d75c7c, wallSeconds: 0}
    uid: 42c10cba-5711-4f4a-b290-f670c8d75c7c
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: by-six-1010
    number: 1
    purpose: Deadline
    settings: {spark.executor.instances: '2'}
    status: {coreHours: 0, cost: 0.0071075, finishedAt: '2027-01-01T06:34:13.427396Z', gibHours: 0, launchedAt: '2027-01-01T06:34:13Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: 1e93a63d-ab09-41cc-ba1c-95906124769f, wallSeconds: 0}
    uid: 1e93a63d-ab09-41cc-ba1c-95906124769f
    work: 10
    workKind: Annotation
  saved: 0.005666522938055797
  saving: 22%
  seen: 2
  state: Holding
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningHistory
metadata:
  name: nightly-nightly-4fe727
  uid: 14c53e99-0d37-4f3f-8c3b-5077927ad3b2
  labels: {app.kubernetes.io/managed-by: sparktune, sparktune.dev/policy: nightly, sparktune.dev/policy-uid: cd3705de-9d0c-4a68-bfc1-0d69b95cc421}
  ownerReferences:
  - {apiVersion: sparktune.dev/v1alpha1, controller: true, kind: SparkTuningPolicy, name: nightly, uid: cd3705de-9d0c-4a68-bfc1-0d69b95cc421}
spec:
  cost: 0.0951331
  decision:
    fingerprint: af6287c993047a97
    meanwhile:
      purpose: Proven
      reasons: {spark.executor.instances: 'Of the safe changes, this one is expected to gain most.'}
      settings: {spark.executor.instances: '3'}
    next:
      purpose: Proven
      reasons: {spark.executor.instances: 'Of the safe changes, this one is expected to gain most.'}
      settings: {spark.executor.instances: '3'}
    policyKey: 96e15e71b4c9
  finished: 9
  formatVersion: 1
  job: nightly
  message: A step looked better, and fresh runs are testing it. Its good settings are spark.executor.instances=3.
  progress:
    balance: 1.5526
    candidate:
      costRatio: 0.5564
      origin: fewer-executors
      outcome: Succeeded
      reasons: {spark.executor.instances: The job still ends in time with less.}
      settings: {spark.executor.instances: '2'}
      since: 8
      timeRatio: 1
    fingerprint: af6287c993047a97
    fruitless: 1
    good:
      costRatio: 0.7782
      origin: twin-q
      outcome: Succeeded
      reasons: {spark.executor.instances: 'Of the safe changes, this one is expected to gain most.'}
      settings: {spark.executor.instances: '3'}
      since: 4
      timeRatio: 1
    harms: 0
    need: {heapACoreMib: 0, heapMib: 0, ranOut: false, readings: 0}
    policyKey: 96e15e71b4c9
    resting: false
    steps: 2
    tried:
    - costRatio: 0.7782
      origin: twin-q
      outcome: Succeeded
      reasons: {spark.executor.instances: 'Of the safe changes, this one is expected to gain most.'}
      settings: {spark.executor.instances: '3'}
      since: 4
      timeRatio: 1
    - costRatio: 0.5564
      origin: fewer-executors
      outcome: Succeeded
      reasons: {spark.executor.instances: The job still ends in time with less.}
      settings: {spark.executor.instances: '2'}
      since: 0
      timeRatio: 1
    withdrawn: []
  runs:
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1000
    number: 0
    purpose: Own
    settings: {}
    status: {coreHours: 0, cost: 0.012774, finishedAt: '2027-01-01T06:34:07.368397Z', gibHours: 0, launchedAt: '2027-01-01T06:34:07Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: 81546ceb-c273-413a-ba78-8351983d72cc, wallSeconds: 0}
    uid: 81546ceb-c273-413a-ba78-8351983d72cc
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1001
    number: 1
    purpose: Own
    settings: {}
    status: {coreHours: 0, cost: 0.012774, finishedAt: '2027-01-01T06:34:07.504083Z', gibHours: 0, launchedAt: '2027-01-01T06:34:07Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: e0081117-6b7c-4ebc-a02c-814811f8ab72, wallSeconds: 0}
    uid: e0081117-6b7c-4ebc-a02c-814811f8ab72
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1002
    number: 2
    purpose: Own
    settings: {}
    status: {coreHours: 0, cost: 0.012774, finishedAt: '2027-01-01T06:34:07.642294Z', gibHours: 0, launchedAt: '2027-01-01T06:34:07Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: b06dea35-4499-4b58-8be4-4e85cd21aa4c, wallSeconds: 0}
    uid: b06dea35-4499-4b58-8be4-4e85cd21aa4c
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1003
    number: 3
    purpose: Step
    settings: {spark.executor.instances: '3'}
    status: {coreHours: 0, cost: 0.0099407, finishedAt: '2027-01-01T06:34:12.545134Z', gibHours: 0, launchedAt: '2027-01-01T06:34:12Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: c04d30d2-486a-42eb-8efb-dfe2e58a2be5, wallSeconds: 0}
    uid: c04d30d2-486a-42eb-8efb-dfe2e58a2be5
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1004
    number: 4
    purpose: Confirmation
    settings: {spark.executor.instances: '3'}
    status: {coreHours: 0, cost: 0.0099407, finishedAt: '2027-01-01T06:34:12.646469Z', gibHours: 0, launchedAt: '2027-01-01T06:34:12Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: 37a3f99a-fb91-470f-b93e-7bd5612b2193, wallSeconds: 0}
    uid: 37a3f99a-fb91-470f-b93e-7bd5612b2193
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1005
    number: 5
    purpose: Own
    settings: {}
    status: {coreHours: 0, cost: 0.012774, finishedAt: '2027-01-01T06:34:12.747448Z', gibHours: 0, launchedAt: '2027-01-01T06:34:12Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: 7c66babb-1faa-42af-9396-2a2e230f7495, wallSeconds: 0}
    uid: 7c66babb-1faa-42af-9396-2a2e230f7495
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1006
    number: 6
    purpose: Confirmation
    settings: {spark.executor.instances: '3'}
    status: {coreHours: 0, cost: 0.0099407, finishedAt: '2027-01-01T06:34:12.850011Z', gibHours: 0, launchedAt: '2027-01-01T06:34:12Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: bfa7f6d1-4bff-489f-b50a-b94acd55dd0d, wallSeconds: 0}
    uid: bfa7f6d1-4bff-489f-b50a-b94acd55dd0d
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1007
    number: 7
    purpose: Step
    settings: {spark.executor.instances: '2'}
    status: {coreHours: 0, cost: 0.0071075, finishedAt: '2027-01-01T06:34:13.001868Z', gibHours: 0, launchedAt: '2027-01-01T06:34:12Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: db33c53a-a3af-4c03-bfdb-8e3bc00b2a33, wallSeconds: 0}
    uid: db33c53a-a3af-4c03-bfdb-8e3bc00b2a33
    work: 10
    workKind: Annotation
  - fingerprint: af6287c993047a97
    generation: 1
    name: nightly-1008
    number: 8
    purpose: Confirmation
    settings: {spark.executor.instances: '2'}
    status: {coreHours: 0, cost: 0.0071075, finishedAt: '2027-01-01T06:34:13.092473Z', gibHours: 0, launchedAt: '2027-01-01T06:34:13Z',
      outcome: Succeeded, runSeconds: 100, seconds: 100, submissionId: becf2ab2-b053-47d7-874f-a08b8e8b5b1b, wallSeconds: 0}
    uid: becf2ab2-b053-47d7-874f-a08b8e8b5b1b
    work: 10
    workKind: Annotation
  saved: 0.019832963471141447
  saving: 17%
  seen: 9
  state: Confirming
