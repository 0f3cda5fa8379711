{{- /* A Job makes the Secrets, so that rendering the chart again can never give other keys. */ -}}
{{- if not (and .Values.keys.existingSecret .Values.tls.existingSecret) }}
{{- $name := include "berth.name" . }}
{{- $account := printf "%s-keys" $name }}
{{- $hosts := list (include "berth.host" .) (printf "%s.%s" $name .Release.Namespace) $name }}
{{- if include "berth.onEtcd" . }}
{{- range $ordinal := include "berth.replicas" . | int | until }}
{{- $hosts = append $hosts (printf "%s-%d.%s.svc" $name $ordinal $.Release.Namespace) }}
{{- end }}
{{- end }}
{{- $hosts = concat $hosts .Values.tls.extraHosts }}
{{- $labels := include "berth.labels" (list . "keys") }}
{{- $script := .Files.Get "files/make-secrets.sh" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  labels:
    {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $account }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{ $name }}-ca]}
  - {apiGroups: [""], resources: [secrets], verbs: [update], resourceNames: [{{ $name }}-tls]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $account }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each upgrade and each change of values makes another.
  name: {{ $account }}-{{ list .Values .Chart.Version .Release.Revision $script | toJson | sha256sum | trunc 8 }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
    spec:
      serviceAccountName: {{ $account }}
      {{- omit (include "berth.pod" . | fromYaml) "automountServiceAccountToken" | toYaml | nindent 6 }}
      {{- include "berth.podSecurity" . | nindent 6 }}
      {{- range $key := list "nodeSelector" "tolerations" }}
      {{- if get $.Values.server $key }}
      {{- pick $.Values.server $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      restartPolicy: OnFailure
      containers:
        - name: make-secrets
          {{- include "berth.image" . | nindent 10 }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              {{- $script | nindent 14 }}
            - make-secrets
          args:
            {{- range $hosts }}
            - {{ printf "--host=%s" . | quote }}
            {{- end }}
          env:
            - {name: NAMESPACE, value: {{ .Release.Namespace | quote }}}
            - {name: LABELS, value: {{ include "berth.selector" (list . "server") | fromYaml | toJson | quote }}}
            - {name: KEYS_SECRET, value: {{ ternary "" (include "berth.keysSecret" .) (ne .Values.keys.existingSecret "") | quote }}}
            - {name: TLS_SECRET, value: {{ ternary "" (include "berth.tlsSecret" .) (ne .Values.tls.existingSecret "") | quote }}}
            - {name: CA_SECRET, value: {{ $name }}-ca}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: work, mountPath: /tmp}
      volumes:
        - name: work
          emptyDir: {medium: Memory}
{{- end }}
