image:
  # Build the Dockerfile and push it to a registry of yours.
  repository: sparktune
  # Defaults to the chart's appVersion.
  tag: ""
  # Used instead of the tag when set.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The namespaces to serve. Empty means all, through a ClusterRole. With a list, the operator gets a
# Role in each and no cluster-wide right, so it cannot read nodes either.
namespaces: []

crds:
  # The CRDs upgrade with the chart and outlive it. Turn this off if they are installed apart.
  install: true

rbac:
  # Adds sparktune's resources to Kubernetes' own view, edit and admin roles. Whoever may create a
  # SparkTuningJob may in effect create a SparkApplication there. Ignored when `namespaces` is set.
  aggregateToUserRoles: true

prometheus:
  # Where node-exporter's metrics are, such as http://prometheus-operated.monitoring:9090.
  # With none, tuning goes on without node load.
  url: ""
  # Label matchers added to every node query, such as cluster="prod" for a shared backend.
  selector: ""
  # The label that holds a node's name. Without it, nodes are matched by the address in `instance`.
  nodeLabel: node
  # A Secret in the operator's namespace, with the key `token`, or the keys `username` and `password`.
  credentialsSecret: ""
  # A Secret with the key ca.crt, for a private CA.
  caSecret: ""
  # Sent as X-Scope-OrgID, for Mimir, Cortex or Thanos.
  tenant: ""

webhook:
  # Lets a SparkTuningPolicy in Apply or Tune mode change the runs that have opted in. It makes and renews
  # its own certificate, and a run that it cannot answer in time starts unchanged.
  enabled: false

# Run metrics come from each driver's REST API, on its pod's address. A job's event log is fuller, and is
# read instead where its spark.eventLog.dir is within a location listed here.
eventLogs:
  # A namespace can have only its own logs read. See docs/install.md for each store.
  #   - s3a://logs/{namespace}                              # a folder for each namespace
  #   - {location: s3a://sales-logs, namespaces: [sales]}   # only for these namespaces
  #   - file:///event-logs                                  # shared: a log must name the run's namespace
  locations: []
  # A Secret whose keys become the operator's environment, such as AWS_ACCESS_KEY_ID.
  credentialsSecret: ""
  # A volume, such as {persistentVolumeClaim: {claimName: spark-events}}, mounted read-only at mountPath.
  volume: {}
  mountPath: /event-logs

# What requested resources cost, in any one currency. Only their ratio affects the search.
prices:
  coreHour: 0.04
  gibHour: 0.005

# The built-in workloads. Any stock Spark image with Python works.
hibench:
  image: apache/spark:4.0.4
  sparkVersion: 4.0.4
  # The driver's account, as Kubeflow's chart names it for a release called spark-operator.
  serviceAccount: spark-operator-spark

# How long a trial's pod may wait for a node, an image or a volume.
pendingTimeout: 10m

# Never launch a pod that fits none of today's nodes. Turn this off if your autoscaler makes larger
# nodes on demand.
checkNodes: true

# The most trials that run at once, over all jobs. Other jobs wait their turn. 0 means no cap.
maxRunningTrials: 20

# A watch that is silent for this long is opened again. The API server speaks at least once a minute.
watchSilence: 70s

# json or text.
logFormat: json

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  alertRules: false
  # A ConfigMap that Grafana's sidecar finds by the label grafana_dashboard.
  dashboard: false
  # Put on all three, such as {release: kube-prometheus-stack}.
  labels: {}

networkPolicy:
  # Closes the operator's pod to all but its metrics, health and webhook ports.
  enabled: false
  # NetworkPolicy peers that may read the metrics, and that may call the webhook. Empty means any.
  metricsFrom: []
  webhookFrom: []
  # NetworkPolicy egress rules. With any, they must cover DNS, the API server, Prometheus, event logs and
  # drivers' UIs. Empty leaves egress open.
  egress: []

resources:
  requests:
    cpu: 100m
    memory: 768Mi
  limits:
    memory: 1536Mi

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
