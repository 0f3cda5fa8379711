{{/* A CronJob's name has at most 52 characters, and ends in "-backup". */}}
{{- define "berth.name" -}}
{{- $name := ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) -}}
{{- $name | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes the list of the root and a component. */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end -}}

{{- define "berth.host" -}}
{{ include "berth.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "berth.grpcAddress" -}}
{{ include "berth.host" . }}:{{ .Values.server.service.grpcPort }}
{{- end -}}

{{- define "berth.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "berth.name" .)) }}
{{- end -}}

{{- define "berth.keysSecret" -}}
{{ .Values.keys.existingSecret | default (printf "%s-keys" (include "berth.name" .)) }}
{{- end -}}

{{- define "berth.config" -}}
{{- $tls := dict "certFile" "/etc/berth/tls/tls.crt" "keyFile" "/etc/berth/tls/tls.key" "caFile" "/etc/berth/tls/ca.crt" -}}
{{- $access := dict "masterKeyFile" "/etc/berth/keys/master.key" "adminKeyFile" "/etc/berth/keys/admin.credentials" -}}
{{- $ours := dict "tls" $tls "access" $access "advertiseAddress" (include "berth.grpcAddress" .) -}}
{{- if include "berth.onEtcd" . -}}
{{- $_ := set $ours "etcd" (include "berth.etcdConfig" . | fromYaml) -}}
{{- end -}}
{{- mergeOverwrite $ours (deepCopy .Values.server.config) | toYaml -}}
{{- end -}}

{{- define "berth.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* Berth never calls Kubernetes, and service links would set variables that begin with BERTH_. */}}
{{- define "berth.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ . | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* These two satisfy the "restricted" Pod Security Standard. */}}
{{- define "berth.podSecurity" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 7400
  runAsGroup: 7400
  fsGroup: 7400
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "berth.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* What `berth` needs to act as the admin. */}}
{{- define "berth.adminEnv" -}}
- {name: BERTH_CA_FILE, value: /etc/berth/tls/ca.crt}
- {name: BERTH_CREDENTIALS, value: /etc/berth/keys/admin.credentials}
- {name: BERTH_TLS_SERVER_NAME, value: {{ include "berth.host" . }}}
{{- end -}}

{{/* Takes the `storage` of the server or of the backups. */}}
{{- define "berth.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .className }}
storageClassName: {{ . | quote }}
{{- end }}
resources:
  requests: {storage: {{ .size }}}
{{- end -}}
