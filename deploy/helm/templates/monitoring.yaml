{{- $monitor := .Values.monitoring.serviceMonitor -}}
{{- if $monitor.enabled }}
{{- if not (or $monitor.keySecret (dig "access" "openMetrics" false .Values.server.config)) }}
{{- fail "monitoring.serviceMonitor.keySecret is empty, and /metrics needs a key; name a Secret with a viewer's id and secret, or set server.config.access.openMetrics" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" (list . "server") | fromYaml | merge (dict) $monitor.labels | toYaml | nindent 4 }}
spec:
  # The rules look for the job "berth".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ $monitor.interval }}
      tlsConfig:
        serverName: {{ include "berth.host" . }}
        ca:
          secret: {name: {{ include "berth.tlsSecret" . | quote }}, key: ca.crt}
      {{- with $monitor.keySecret }}
      basicAuth:
        username: {name: {{ . | quote }}, key: id}
        password: {name: {{ . | quote }}, key: secret}
      {{- end }}
{{- end }}
{{- if .Values.monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" (list . "server") | fromYaml | merge (dict) .Values.monitoring.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}-dashboard
  labels:
    {{- include "berth.labels" (list . "server") | fromYaml | merge (dict) .Values.monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  berth.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
