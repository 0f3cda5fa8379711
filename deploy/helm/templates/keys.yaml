{{- if not .Values.keys.existingSecret }}
{{- $name := include "berth.keysSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- $admin := printf "[default]\naws_access_key_id = BKEY%s\naws_secret_access_key = %s\n" (randAlphaNum 16 | upper) (randAlphaNum 40) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
  annotations:
    # The volume outlives the release, and cannot be opened without the master key.
    helm.sh/resource-policy: keep
data:
  {{- $kept | default (dict "master.key" (randBytes 32 | b64enc) "admin.credentials" (b64enc $admin)) | toYaml | nindent 2 }}
{{- end }}
