# How a run can go under Kubeflow's operator. Each situation has the name of the recording that it stands for.
#
# cause:      what the trial should end with; none if it should succeed
# state:      the SparkApplication's state, with `error` as its errorMessage
# spec:       replaces fields of an application that has one executor, and one core and 1g for each pod
# driver:     its pod, if it got one, and `executors` likewise. A pod has one of `exit` (its container's exit code,
#             with a `reason`), `running`, `waiting` (its container's reason) and `unschedulable` (the scheduler's
#             message). It may also have `evicted`, and the `requests` that Spark gives it.
# log:        lines of the driver's log
# warnings:   events about the driver's pod

completes:
  state: COMPLETED
  driver: {exit: 0, requests: {cpu: "1", memory: 1408Mi}}
  executors: [{exit: 0, requests: {cpu: "1", memory: 1408Mi}}]
  # Spark makes this ConfigMap after the driver's pod, so a healthy driver has the warning too.
  warnings: [&conf-map-late 'FailedMount: volume "spark-conf-volume-driver": configmap "spark-drv-1-conf-map" not found']

typed-fields-win:
  state: COMPLETED
  spec:
    sparkConf: {spark.executor.memory: 9g, spark.executor.cores: "8"}
    executor: {instances: 1, cores: 2, coreRequest: 500m, memory: 5g}
  driver: {exit: 0, requests: {cpu: "1", memory: 1408Mi}}
  executors: [{exit: 0, requests: {cpu: 500m, memory: 5632Mi}}]

pod-template:
  state: COMPLETED
  spec:
    executor:
      instances: 1
      cores: 1
      memory: 2g
      template:
        spec:
          containers: [{name: spark-kubernetes-executor, resources: {requests: {cpu: "3", memory: 7Gi}}}]
  driver: {exit: 0, requests: {cpu: "1", memory: 1408Mi}}
  executors: [{exit: 0, requests: {cpu: "1", memory: 2432Mi}}]

dynamic-allocation:
  state: COMPLETED
  spec:
    dynamicAllocation: {enabled: true, minExecutors: 1, maxExecutors: 3}
    executor: {cores: 1, memory: 1g}
  driver: {exit: 0, requests: {cpu: "1", memory: 1408Mi}}
  executors: [{exit: 0, requests: {cpu: "1", memory: 1408Mi}}, {exit: 0, requests: {cpu: "1", memory: 1408Mi}}]
  # Spark words an idle executor's retirement as it does an eviction.
  log: [&executor-deleted "ERROR TaskSchedulerImpl: Executor 2 was deleted by a user or the framework."]

edit-reruns: {state: COMPLETED, driver: {exit: 0}, log: [done]}
scheduled: {state: COMPLETED, driver: {exit: 0}, spec: {restartPolicy: {type: Never}}}
scheduled-no-policy: {state: COMPLETED, driver: {exit: 0}}
time-to-live: {state: COMPLETED, driver: {exit: 0}, spec: {timeToLiveSeconds: 5}}

deleted-while-running: {cause: DELETED, state: RUNNING, driver: {exit: 143}, executors: [{exit: 0}]}
suspend: {cause: DRIVER_PREEMPTED, state: RUNNING, driver: {running: true}}

driver-evicted:
  cause: DRIVER_PREEMPTED
  state: FAILED
  error: "driver container failed with ExitCode: 143, Reason: Error"
  driver: {exit: 143, evicted: true}

driver-force-deleted: {cause: DRIVER_PREEMPTED, state: FAILED, error: driver pod not found, driver: {running: true}}

driver-oom-killed:
  cause: DRIVER_OOM_KILLED
  state: FAILED
  error: "driver container failed with ExitCode: 137, Reason: OOMKilled"
  driver: {exit: 137, reason: OOMKilled}

job-error: &driver-failed
  cause: JOB_ERROR
  state: FAILED
  error: "driver container failed with ExitCode: 1, Reason: Error"
  driver: {exit: 1}
  executors: [{exit: 0}]
  log:
    - "Traceback (most recent call last):"
    - "pyspark.errors.AnalysisException: [PATH_NOT_FOUND] file:/orders/today"
    - "INFO SparkContext: stopped"

retries:
  cause: JOB_ERROR
  state: FAILED
  error: "driver container failed with ExitCode: 7, Reason: Error"
  spec: {restartPolicy: {type: OnFailure, onFailureRetries: 1}}
  driver: {exit: 7}
  log: [giving up]

driver-heap-full:
  <<: *driver-failed
  cause: DRIVER_HEAP
  spec: {type: Python, mainApplicationFile: "local:///orders.py"}
  driver: {exit: 1, requests: {cpu: "1", memory: 1433Mi}}
  executors: [{exit: 0, requests: {cpu: "1", memory: 1433Mi}}]
  log: ["Py4JJavaError: collect failed", ": java.lang.OutOfMemoryError: Java heap space"]

executor-heap-full:
  <<: *driver-failed
  cause: EXECUTOR_HEAP
  executors: [{exit: 52}, {exit: 52}, {exit: 0}]
  log:
    - "WARN TaskSetManager: Lost task 3.0 in stage 2.0 (executor 1): java.lang.OutOfMemoryError: Java heap space"
    - "org.apache.spark.SparkException: Job aborted"

python-worker-oom-killed:
  <<: *driver-failed
  cause: EXECUTOR_OOM_KILLED
  # The kernel kills only the Python worker, so the executor's JVM exits cleanly.
  executors: [{exit: 0, reason: OOMKilled}]
  log: ["org.apache.spark.SparkException: Python worker exited unexpectedly"]

executors-over-quota:
  cause: OVER_QUOTA
  state: FAILED
  error: "driver container failed with ExitCode: 11, Reason: Error"
  driver: {exit: 11}
  log: ['KubernetesClientException: Message: pods "orders-exec-1" is forbidden: exceeded quota: team']

invalid-setting:
  <<: *driver-failed
  cause: INVALID_SETTING
  executors: []
  log: ["java.lang.IllegalArgumentException: spark.io.compression.codec does not know 'zap'"]

service-account-default:
  <<: *driver-failed
  cause: SERVICE_ACCOUNT
  executors: []
  log: ['KubernetesClientException: Message: pods is forbidden: User "system:serviceaccount:data:default" may not list']

executor-evicted:
  cause: EXECUTOR_PREEMPTED
  state: COMPLETED
  driver: {exit: 0}
  executors: [{exit: 143, evicted: true}, {exit: 0}]
  log: [*executor-deleted]

fewer-executors:
  cause: FEWER_EXECUTORS
  state: COMPLETED
  spec: {executor: {instances: 2, cores: 1, memory: 1g}}
  driver: {exit: 0}
  executors: [{exit: 0}, {unschedulable: Insufficient memory}]

driver-over-quota:
  cause: OVER_QUOTA
  state: FAILED
  error: |
    failed to run spark-submit: WARNING: a line that has nothing to do with it
    KubernetesClientException: Message: pods "orders-driver" is forbidden: exceeded quota: team. Received status: 403

invalid-size:
  cause: INVALID_SETTING
  state: FAILED
  error: "failed to run spark-submit: SparkException: Executor memory must be a positive number"

service-account-missing:
  cause: SERVICE_ACCOUNT
  state: FAILED
  error: "failed to run spark-submit: Message: error looking up service account data/nobody"

driver-unschedulable: {cause: DRIVER_UNSCHEDULABLE, state: SUBMITTED, driver: {unschedulable: Insufficient cpu}}

executors-unschedulable:
  cause: EXECUTORS_UNSCHEDULABLE
  state: RUNNING
  driver: {running: true}
  executors: [{unschedulable: Insufficient cpu}]

image-missing: {cause: IMAGE_MISSING, state: SUBMITTED, driver: {waiting: ErrImagePull}, warnings: [*conf-map-late]}

volume-missing:
  cause: VOLUME_MISSING
  state: SUBMITTED
  driver: {waiting: ContainerCreating}
  warnings: ['FailedMount: volume "scripts": configmap "code" not found', *conf-map-late]
