apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "sparktune.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "sparktune.name" $ }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "sparktune.labels" $ | nindent 4 }}
rules:
  {{- include "sparktune.rules" $ | nindent 2 }}
  {{- if not $namespace }}
  # To notice new namespaces, and a Spark operator that is installed later.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- if $.Values.checkNodes }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "sparktune.name" $ }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "sparktune.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "sparktune.name" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "sparktune.name" $ }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
