{{- define "sparktune.name" -}}
{{- ternary .Release.Name (printf "%s-sparktune" .Release.Name) (contains "sparktune" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "sparktune.selector" -}}
app.kubernetes.io/name: sparktune
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "sparktune.labels" -}}
{{ include "sparktune.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "sparktune.config" -}}
{{- $config := pick .Values "namespaces" "prices" "hibench" "pendingTimeout" "maxRunningTrials" "watchSilence" "logFormat" -}}
{{- $prometheus := set (pick .Values.prometheus "url" "selector" "nodeLabel") "tenant" (toString .Values.prometheus.tenant) -}}
{{- if .Values.prometheus.credentialsSecret }}{{ $_ := set $prometheus "credentialsFolder" "/etc/prometheus/credentials" }}{{ end -}}
{{- if .Values.prometheus.caSecret }}{{ $_ := set $prometheus "caFile" "/etc/prometheus/ca/ca.crt" }}{{ end -}}
{{- $_ := set $config "prometheus" $prometheus -}}
{{- if .Values.webhook.enabled -}}
{{- $name := printf "%s-webhook" (include "sparktune.name" .) -}}
{{- $_ := set $config "webhook" (dict "name" $name "namespace" .Release.Namespace "host" (printf "%s.%s.svc" $name .Release.Namespace)) -}}
{{- end -}}
{{- $_ := set $config "eventLogs" (pick .Values.eventLogs "locations") -}}
{{- set $config "checkNodes" (and .Values.checkNodes (empty .Values.namespaces)) | toPrettyJson -}}
{{- end }}

{{/* What the operator may do in a namespace that it serves. */}}
{{- define "sparktune.rules" -}}
- apiGroups: [sparktune.dev]
  resources: [sparktuningjobs, sparktuningpolicies]
  verbs: [get, list, watch]
- apiGroups: [sparktune.dev]
  resources: [sparktuningjobs/status, sparktuningpolicies/status]
  verbs: [patch]
- apiGroups: [sparktune.dev]
  resources: [sparktuningtrials]
  verbs: [get, list, watch, create]
- apiGroups: [sparktune.dev]
  resources: [sparktuninghistories]
  verbs: [list, watch, create, update, delete]
- apiGroups: [sparktune.dev]
  resources: [sparktuningtrials/status]
  verbs: [update]
- apiGroups: [sparktune.dev]
  resources: [sparktuningmodels]
  verbs: [get, create, update]
# No patch or update: it never edits an application.
- apiGroups: [sparkoperator.k8s.io, spark.apache.org]
  resources: [sparkapplications]
  verbs: [get, list, watch, create, delete]
- apiGroups: [sparkoperator.k8s.io]
  resources: [scheduledsparkapplications]
  verbs: [get]
# They hold an application's placement from before Kueue admitted it.
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [list]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# Results, and the settings of a run of spark-submit, by the name that its pod gives. It cannot list ConfigMaps.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create, update]
# Each job's copy of its application, which may hold passwords. It cannot list Secrets.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create]
- apiGroups: [""]
  resources: [resourcequotas, limitranges]
  verbs: [list]
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
{{- end }}
