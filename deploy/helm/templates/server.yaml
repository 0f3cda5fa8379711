{{- $server := deepCopy .Values.server -}}
{{- $onEtcd := include "berth.onEtcd" . -}}
{{- $etcdSecrets := include "berth.etcdSecrets" . | fromYaml -}}
{{- $affinity := $server.affinity | default dict -}}
{{- if and $onEtcd (not (hasKey $affinity "podAntiAffinity")) -}}
{{- $_ := set $server "affinity" (include "berth.spread" . | fromYaml | merge $affinity) -}}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" (list . "server") | nindent 4 }}
spec:
  replicas: {{ include "berth.replicas" . }}
  serviceName: {{ include "berth.name" . }}
  # Otherwise a pod that a bad config keeps from starting would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" (list . "server") | nindent 8 }}
      annotations:
        checksum/config: {{ include "berth.config" . | sha256sum }}
        {{- with $server.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      {{- include "berth.podSecurity" . | nindent 6 }}
      {{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if get $server $key }}
      {{- pick $server $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if $onEtcd }}
      initContainers:
        {{- include "berth.awaitLeader" . | nindent 8 }}
      {{- end }}
      containers:
        - name: server
          {{- include "berth.image" . | nindent 10 }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          args:
            - server
            - --data-dir=/var/lib/berth/server
            - --config=/etc/berth/config/server.yaml
            - --grpc-addr=0.0.0.0:7400
            - --http-addr=0.0.0.0:7401
            - --log-format=json
            - --log-level={{ $server.logLevel }}
            {{- if $onEtcd }}
            - --peer-addr=$(POD_NAME).{{ .Release.Namespace }}.svc:7400
            {{- end }}
          env:
            {{- include "berth.adminEnv" . | nindent 12 }}
            {{- if $onEtcd }}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- end }}
            {{- with $server.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: https, containerPort: 7401}
          {{- if $onEtcd }}
          # A server that waits for etcd, or copies a store, gains nothing from a restart.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # No server is ready during a failover, which must not empty the Service.
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: {{ dig "etcd" "leaseSeconds" 3 $server.config | add 2 }}
          {{- else }}
          # The ports open when the store has been read.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # There is no other server to turn to, so a short overload must not take this one out.
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml $server.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/berth}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            - {name: keys, mountPath: /etc/berth/keys, readOnly: true}
            {{- range $volume, $secret := $etcdSecrets }}
            - {name: {{ $volume }}, mountPath: /etc/berth/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- with $server.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "berth.name" . }}}
        - name: tls
          secret: {secretName: {{ include "berth.tlsSecret" . | quote }}, defaultMode: 0440}
        - name: keys
          secret: {secretName: {{ include "berth.keysSecret" . | quote }}, defaultMode: 0440}
        {{- range $volume, $secret := $etcdSecrets }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- with $server.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        {{- include "berth.claim" $server.storage | nindent 8 }}
