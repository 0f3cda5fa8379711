{{- $backup := .Values.backup -}}
{{- $name := printf "%s-backup" (include "berth.name" .) -}}
{{- if $backup.enabled -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" (list . "backup") | nindent 4 }}
spec:
  schedule: {{ $backup.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # A copy that hangs would otherwise keep every later one from starting.
      activeDeadlineSeconds: 3600
      template:
        metadata:
          labels:
            {{- include "berth.labels" (list . "backup") | nindent 12 }}
        spec:
          {{- include "berth.pod" . | nindent 10 }}
          {{- include "berth.podSecurity" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: backup
              {{- include "berth.image" . | nindent 14 }}
              {{- include "berth.containerSecurity" . | nindent 14 }}
              command:
                - sh
                - -euc
                - |
                  prune() { find /backups -maxdepth 1 -name 'berth-*.backup' | sort | head -n -{{ $backup.keep }} | xargs -r rm; }
                  # First too, so that a smaller `keep` frees a volume that is full.
                  prune
                  berth backup "/backups/berth-`date -u +%Y%m%dT%H%M%SZ`.backup"
                  prune
              env:
                {{- include "berth.adminEnv" . | nindent 16 }}
                - {name: BERTH_SERVER, value: {{ include "berth.grpcAddress" . | quote }}}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
                - {name: keys, mountPath: /etc/berth/keys, readOnly: true}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: {{ $backup.storage.existingClaim | default $name | quote }}}
            - name: tls
              secret:
                secretName: {{ include "berth.tlsSecret" . | quote }}
                items: [{key: ca.crt, path: ca.crt}]
            - name: keys
              secret:
                secretName: {{ include "berth.keysSecret" . | quote }}
                defaultMode: 0440
                items: [{key: admin.credentials, path: admin.credentials}]
{{- if not $backup.storage.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" (list . "backup") | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- include "berth.claim" $backup.storage | nindent 2 }}
{{- end }}
{{- end }}
