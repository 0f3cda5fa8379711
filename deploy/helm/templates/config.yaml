apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
data:
  server.yaml: |
    {{- include "berth.config" . | nindent 4 }}
