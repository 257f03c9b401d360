{{- if not .Values.namespaces }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sparktune.name" . }}-view
  labels:
    {{- include "sparktune.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateToUserRoles }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [sparktune.dev]
    resources: [sparktuningjobs, sparktuningtrials, sparktuningmodels, sparktuningpolicies, sparktuninghistories]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sparktune.name" . }}-edit
  annotations:
    kubernetes.io/description: >-
      Whoever may create a SparkTuningJob may in effect create a SparkApplication in its namespace, and whoever may
      create a SparkTuningPolicy may in effect edit the runs that it selects.
  labels:
    {{- include "sparktune.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateToUserRoles }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [sparktune.dev]
    resources: [sparktuningjobs, sparktuningmodels, sparktuningpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [sparktune.dev]
    resources: [sparktuningtrials]
    verbs: [get, list, watch]
  - apiGroups: [sparktune.dev]
    resources: [sparktuninghistories]
    verbs: [get, list, watch, delete]
{{- end }}
