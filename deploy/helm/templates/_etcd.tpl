{{/* After `helm upgrade --reuse-values` from a chart that had no etcd, these values are absent. */}}
{{- define "berth.onEtcd" -}}
{{ if (.Values.etcd).endpoints }}true{{ end }}
{{- end -}}

{{- define "berth.replicas" -}}
{{ .Values.server.replicas | default 1 }}
{{- end -}}

{{- define "berth.etcdConfig" -}}
{{- $etcd := .Values.etcd -}}
endpoints: {{ toJson $etcd.endpoints }}
prefix: {{ $etcd.prefix | default (printf "/berth/%s/%s/" .Release.Namespace .Release.Name) | quote }}
{{- if $etcd.caSecret }}
caFile: /etc/berth/etcd-ca/ca.crt
{{- end }}
{{- if $etcd.clientSecret }}
certFile: /etc/berth/etcd-client/tls.crt
keyFile: /etc/berth/etcd-client/tls.key
{{- end }}
{{- if $etcd.user }}
user: {{ quote $etcd.user }}
passwordFile: /etc/berth/etcd-password/password
{{- end }}
{{- end -}}

{{/* A map from each volume that berth.etcdConfig reads to its Secret. */}}
{{- define "berth.etcdSecrets" -}}
{{- if include "berth.onEtcd" . }}
{{- range $kind := list "ca" "client" "password" }}
{{- with get $.Values.etcd (printf "%sSecret" $kind) }}
etcd-{{ $kind }}: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "berth.spread" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
    - weight: {{ $weight }}
      podAffinityTerm:
        topologyKey: {{ $key }}
        labelSelector:
          matchLabels:
            {{- include "berth.selector" (list $ "server") | nindent 12 }}
    {{- end }}
{{- end -}}

{{/*
Whichever server reaches etcd first begins the log with its own store. Pods start together, and only
the first can have a single server's data or a restored backup, so an empty one must not beat it.
*/}}
{{- define "berth.awaitLeader" -}}
- name: await-leader
  {{- include "berth.image" . | nindent 2 }}
  {{- include "berth.containerSecurity" . | nindent 2 }}
  command:
    - sh
    - -uc
    - |
      if [ "$POD_NAME" = {{ include "berth.name" . }}-0 ] || [ -e /var/lib/berth/server/db ]; then exit 0; fi
      any_cluster() { berth cluster list --output json | grep -o 'arn:[^"]*:cluster/[^"]*' | head -n 1; }
      until berth status --cluster "`any_cluster`" --output json | grep -q '"role": *"LEADER"'; do
        echo "This volume is empty, so waiting for a server to lead. Only {{ include "berth.name" . }}-0 begins a new log."
        sleep 2
      done
  env:
    {{- include "berth.adminEnv" . | nindent 4 }}
    - {name: BERTH_SERVER, value: {{ include "berth.grpcAddress" . | quote }}}
    - name: POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
  resources:
    {{- toYaml .Values.server.resources | nindent 4 }}
  volumeMounts:
    - {name: data, mountPath: /var/lib/berth, readOnly: true}
    - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
    - {name: keys, mountPath: /etc/berth/keys, readOnly: true}
{{- end -}}
