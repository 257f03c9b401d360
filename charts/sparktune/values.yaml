image:
  # Build the Dockerfile, push the image to your own registry, and name it here.
  repository: sparktune
  # The tag defaults to the chart's appVersion.
  tag: ""
  # If you set a digest, it is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The namespaces that the operator serves. If the list is empty, it serves all of them through a
# ClusterRole. Otherwise it gets a Role in each, and cannot read nodes.
namespaces: []

crds:
  # The chart upgrades the CRDs, and leaves them in place when you uninstall it. Set this to false
  # if you install them separately.
  install: true

rbac:
  # This adds sparktune's resources to Kubernetes' view, edit and admin roles. Anyone who may create a
  # SparkTuningJob can in effect create a SparkApplication. It is ignored when `namespaces` is set.
  aggregateToUserRoles: true

serviceAccount:
  # A cloud identity for reading event logs goes here, such as eks.amazonaws.com/role-arn.
  # docs/install.md has an example for each cloud.
  annotations: {}

prometheus:
  # The Prometheus that has node-exporter's metrics, such as http://prometheus-operated.monitoring:9090.
  # Without it, tuning still works, but cannot tell when other workloads slowed a trial.
  url: ""
  # Label matchers to add to every node query, such as cluster="prod" if several clusters share it.
  selector: ""
  # The label that holds a node's name. If a series lacks it, the operator uses the address in `instance`.
  nodeLabel: node
  # A Secret in the operator's namespace, with the key `token` or the keys `username` and `password`.
  credentialsSecret: ""
  # If Prometheus uses a private CA, name a Secret that has the key ca.crt.
  caSecret: ""
  # The operator sends this as X-Scope-OrgID, for Mimir, Cortex or Thanos.
  tenant: ""

webhook:
  # The webhook lets a SparkTuningPolicy in Apply or Tune mode change the runs that have opted in.
  # The operator makes and renews its certificate. If it does not answer in time, a run starts unchanged.
  enabled: false

# By default the operator reads a run's metrics from the driver's REST API. An event log is more
# complete, so the operator reads that instead if the job's spark.eventLog.dir is in a location below.
eventLogs:
  # The operator never reads one namespace's logs for another. docs/install.md describes each store.
  #   - s3a://logs/{namespace}                              # Each namespace has its own folder.
  #   - {location: s3a://sales-logs, namespaces: [sales]}   # Only these namespaces may use it.
  #   - file:///event-logs                                  # It is shared, so a log must name its namespace.
  locations: []
  # A Secret whose keys, such as AWS_ACCESS_KEY_ID, become the operator's environment variables.
  credentialsSecret: ""
  # A volume to mount read-only at mountPath, such as {persistentVolumeClaim: {claimName: spark-events}}.
  volume: {}
  mountPath: /event-logs

# The price of one requested core and one requested GiB for an hour, in any currency. Only the ratio
# between them affects which settings are chosen.
prices:
  coreHour: 0.04
  gibHour: 0.005

# The built-in workloads run on this image. Any stock Spark image with Python works.
hibench:
  image: apache/spark:4.0.4
  sparkVersion: 4.0.4
  # The driver's service account. Kubeflow's chart uses this name for a release called spark-operator.
  serviceAccount: spark-operator-spark

# The operator stops a trial whose pod has waited this long for a node, an image or a volume.
pendingTimeout: 10m

# The operator does not launch a pod that is too large for every existing node. It skips this check for
# Karpenter and GKE compute classes. Set this to false if another autoscaler can add larger nodes.
checkNodes: true

# The most trials that may run at once across all jobs. Other jobs wait their turn. 0 means no limit.
maxRunningTrials: 20

# The operator reopens a watch that has been silent for this long. A healthy API server sends something
# at least once a minute.
watchSilence: 70s

# The operator's log format, which is json or text.
logFormat: json

monitoring:
  # The ServiceMonitor and the alert rules need the Prometheus operator's CRDs.
  serviceMonitor: false
  alertRules: false
  # This creates a ConfigMap that Grafana's sidecar finds by the label grafana_dashboard.
  dashboard: false
  # Labels to put on all three objects, such as {release: kube-prometheus-stack}.
  labels: {}

networkPolicy:
  # This blocks all traffic to the operator's pod, except to its metrics, health and webhook ports.
  enabled: false
  # The NetworkPolicy peers that may read the metrics, and those that may call the webhook. An empty
  # list allows everyone.
  metricsFrom: []
  webhookFrom: []
  # NetworkPolicy egress rules. If you give any, they must allow DNS, the API server, Prometheus, the
  # event logs and the drivers' UIs. An empty list allows all egress.
  egress: []

resources:
  requests:
    cpu: 100m
    memory: 768Mi
  limits:
    memory: 1536Mi

podAnnotations: {}
# Azure's workload identity needs the label azure.workload.identity/use: "true".
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
