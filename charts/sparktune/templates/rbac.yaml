apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "sparktune.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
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
  {{- if and (not $namespace) $.Values.checkNodes }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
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
