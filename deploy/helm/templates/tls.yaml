{{- if not .Values.tls.existingSecret }}
{{- $name := include "berth.name" . }}
{{- $ca := dict }}
{{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data }}
{{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
{{- $ca = genCA "Berth CA" 7300 }}
{{- end }}
{{- $addresses := list "127.0.0.1" }}
{{- $hosts := list (include "berth.host" .) (printf "%s.%s" $name .Release.Namespace) $name "localhost" }}
{{- if include "berth.onEtcd" . }}
{{- range $ordinal := include "berth.replicas" . | int | until }}
{{- $hosts = append $hosts (printf "%s-%d.%s.svc" $name $ordinal $.Release.Namespace) }}
{{- end }}
{{- end }}
{{- range .Values.tls.extraHosts }}
{{- if regexMatch "^[0-9.]+$|:" . }}
{{- $addresses = append $addresses . }}
{{- else }}
{{- $hosts = append $hosts . }}
{{- end }}
{{- end }}
{{- $certificate := genSignedCert $name $addresses $hosts 1825 $ca }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-ca
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
  annotations:
    # Every host that has joined pins it.
    helm.sh/resource-policy: keep
data:
  tls.crt: {{ $ca.Cert | b64enc }}
  tls.key: {{ $ca.Key | b64enc }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "berth.tlsSecret" . }}
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
data:
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
  ca.crt: {{ $ca.Cert | b64enc }}
{{- end }}
