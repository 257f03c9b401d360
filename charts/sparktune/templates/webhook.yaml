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
  {{- range $hook := list "runs" "spark-submit" }}
  - name: {{ $hook }}.sparktune.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace }}, path: /mutate}
    {{- if eq $hook "runs" }}
    rules:
      - {apiGroups: [sparkoperator.k8s.io], apiVersions: [v1beta2], resources: [sparkapplications], operations: [CREATE]}
      - {apiGroups: [spark.apache.org], apiVersions: [v1], resources: [sparkapplications], operations: [CREATE]}
    objectSelector:
      matchLabels: {sparktune.dev/tune: "true"}
      matchExpressions:
        - {key: sparktune.dev/trial, operator: DoesNotExist}
    {{- else }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
    # A driver's ConfigMap has no labels. The API server looks inside it, and sends only those that have opted in.
    matchConditions:
      - name: opted-in-and-of-no-operator
        expression: >-
          has(object.data) && 'spark.properties' in object.data &&
          object.data['spark.properties'].matches(r'(?m)^spark\.kubernetes\.driver\.label\.sparktune\.dev/tune=true\r?$') &&
          !object.data['spark.properties'].matches(r'(?m)^spark\.kubernetes\.driver\.label\.(sparkoperator\.k8s\.io|spark\.operator)/')
    {{- end }}
    {{- with $.Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    # A later webhook may rewrite the image, and only then is the run recognised. So it may be asked twice, a second each.
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 1
  {{- end }}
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
