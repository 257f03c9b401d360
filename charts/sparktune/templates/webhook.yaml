{{- if .Values.webhook.enabled }}
{{- $name := printf "%s-webhook" (include "sparktune.name" .) }}
# The operator fills this in, and the caBundle below. The chart sets neither, so an upgrade keeps both.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
spec:
  selector: {{- include "sparktune.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
webhooks:
  - name: runs.sparktune.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /mutate}
    rules:
      - {apiGroups: [sparkoperator.k8s.io], apiVersions: [v1beta2], resources: [sparkapplications], operations: [CREATE]}
    objectSelector:
      matchLabels: {sparktune.dev/tune: "true"}
      matchExpressions:
        - {key: sparktune.dev/trial, operator: DoesNotExist}
    {{- with .Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    # A later webhook may rewrite the image, and only then is the run recognised. So it may be asked twice, a second each.
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 1
{{- range $kind, $rule := dict "Role" (list "" "secrets" "update") "ClusterRole" (list "admissionregistration.k8s.io" "mutatingwebhookconfigurations" "patch") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels: {{- include "sparktune.labels" $ | nindent 4 }}
rules:
  - apiGroups: [{{ index $rule 0 | quote }}]
    resources: [{{ index $rule 1 }}]
    resourceNames: [{{ $name }}]
    verbs: [get, {{ index $rule 2 }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels: {{- include "sparktune.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "sparktune.name" $ }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
