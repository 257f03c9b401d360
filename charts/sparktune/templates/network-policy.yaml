{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sparktune.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "sparktune.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "sparktune.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: health}]
    - ports: [{port: metrics}]
      from: {{ toJson .metricsFrom }}
    {{- if $.Values.webhook.enabled }}
    - ports: [{port: webhook}]
      from: {{ toJson .webhookFrom }}
    {{- end }}
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
