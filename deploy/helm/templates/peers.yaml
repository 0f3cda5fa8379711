{{- $name := include "berth.name" . -}}
{{- $replicas := include "berth.replicas" . | int -}}
{{- if not (include "berth.onEtcd" .) }}
{{- if gt $replicas 1 }}
{{- fail (printf "server.replicas is %d, but etcd.endpoints is empty, and servers share their data only through etcd; name its members, or run one server" $replicas) }}
{{- else if hasKey .Values.server.config "etcd" }}
{{- fail "server.config.etcd is given, but etcd.endpoints is empty; name etcd's members there, so that each server gets a stable address" }}
{{- end }}
{{- else }}
{{- if ne (empty .Values.etcd.user) (empty .Values.etcd.passwordSecret) }}
{{- fail "only one of etcd.user and etcd.passwordSecret is given; give both, or neither" }}
{{- end }}
{{- range .Values.etcd.endpoints }}
{{- if and (hasPrefix "http://" .) (or $.Values.etcd.caSecret $.Values.etcd.clientSecret) }}
{{- fail (printf "etcd.endpoints has %s, which has no TLS, but etcd.caSecret or etcd.clientSecret asks for it; write https://" .) }}
{{- end }}
{{- end }}
{{- /* An update replaces the first pod last, when the others are ready, and they would wait for it. */}}
{{- with (lookup "v1" "ConfigMap" .Release.Namespace $name).data }}
{{- if and (gt $replicas 1) (not (get . "server.yaml" | fromYaml).etcd) }}
{{- fail (printf "server.replicas is %d, but the server that runs now is not on etcd yet; upgrade with etcd.endpoints and one replica, wait until it is ready, and then add the others" $replicas) }}
{{- end }}
{{- end }}
{{- /*
Each server's address. A headless Service would name pods only as the StatefulSet's serviceName,
which an upgrade cannot change. These also keep their IP addresses when a pod is replaced.
*/}}
{{- range $ordinal := until $replicas }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $ordinal }}
  labels:
    {{- include "berth.labels" (list $ "peer") | nindent 4 }}
spec:
  # A pod is ready only when it has reached the leader.
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selector" (list $ "server") | nindent 4 }}
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ $ordinal }}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc}
{{- end }}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "server") | nindent 6 }}
{{- end }}
{{- end }}
