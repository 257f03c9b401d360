{{- $secrets := dict "credentials" .Values.prometheus.credentialsSecret "ca" .Values.prometheus.caSecret -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sparktune.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
data:
  config.json: |
    {{- include "sparktune.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "sparktune.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
spec:
  # A second operator would repeat no run, but it would have a cap and webhook decisions of its own.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "sparktune.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sparktune.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ include "sparktune.config" . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "sparktune.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: [operator, --config, /etc/sparktune/config.json]
          {{- with .Values.eventLogs.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ . | quote }}}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/sparktune, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: prometheus-{{ $name }}, mountPath: /etc/prometheus/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- if .Values.eventLogs.volume }}
            - {name: event-logs, mountPath: {{ .Values.eventLogs.mountPath | quote }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: prometheus-{{ $name }}
          # Tuning goes on without Prometheus, so a missing Secret does not keep the operator from starting.
          secret: {secretName: {{ $secret | quote }}, optional: true}
        {{- end }}
        {{- end }}
        {{- with .Values.eventLogs.volume }}
        - {{ merge (dict "name" "event-logs") . | toJson }}
        {{- end }}
        - name: config
          configMap:
            name: {{ include "sparktune.name" . }}
        - name: tmp
          emptyDir:
            sizeLimit: 64Mi
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sparktune.name" . }}-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sparktune.labels" . | nindent 4 }}
spec:
  selector: {{- include "sparktune.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
