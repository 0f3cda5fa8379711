{{- $service := .Values.server.service -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "berth.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $service.grpcPort }}, targetPort: grpc}
    - {name: https, port: {{ $service.httpPort }}, targetPort: https}
