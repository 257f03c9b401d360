# An oversized job that a CronJob submits with plain spark-submit, and a policy that tunes it. It needs no Spark
# operator, only the chart's webhook.enabled. See docs/launchers.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pi
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
  # Spark 4.3 puts a NetworkPolicy around its executors.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pi
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pi}
subjects:
  - {kind: ServiceAccount, name: pi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pi
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: pi
          restartPolicy: Never
          containers:
            - name: submit
              image: apache/spark:4.0.4
              env:
                - name: NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
              args:
                - /opt/spark/bin/spark-submit
                - --master=k8s://https://kubernetes.default.svc
                - --deploy-mode=cluster
                - --name=pi
                - --num-executors=3
                - --executor-memory=2g
                - --conf=spark.kubernetes.driver.label.sparktune.dev/tune=true
                - --conf=spark.kubernetes.namespace=$(NAMESPACE)
                - --conf=spark.kubernetes.container.image=apache/spark:4.0.4
                - --conf=spark.kubernetes.authenticate.driver.serviceAccountName=pi
                - --conf=spark.kubernetes.driver.request.cores=200m
                - --conf=spark.kubernetes.executor.request.cores=300m
                - local:///opt/spark/examples/src/main/python/pi.py
                - "20"
---
apiVersion: sparktune.dev/v1alpha1
kind: SparkTuningPolicy
metadata:
  name: submitted
spec:
  selector:
    matchLabels: {sparktune.dev/tune: "true"}
  mode: Tune
  objective: {minimize: cost}
