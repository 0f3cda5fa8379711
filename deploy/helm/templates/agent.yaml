{{- $agent := .Values.agent -}}
{{- if $agent.enabled -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "berth.name" . }}-agent
  labels:
    {{- include "berth.labels" (list . "agent") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "agent") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" (list . "agent") | nindent 8 }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      # The agent wires tasks' networks, and finds their namespaces by process id.
      hostNetwork: true
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- pick $agent "nodeSelector" "tolerations" | toYaml | nindent 6 }}
      containers:
        - name: agent
          {{- include "berth.image" . | nindent 10 }}
          securityContext: {privileged: {{ $agent.privileged }}, runAsUser: 0, runAsGroup: 0}
          args:
            - agent
            - --server={{ include "berth.grpcAddress" . }}
            - --cluster={{ $agent.cluster }}
            - --host-id=$(NODE_NAME)
            - --join-token-file=/etc/berth/join/token
            - --log-format=json
            {{- range $agent.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - {name: docker, mountPath: /var/run/docker.sock}
            - {name: state, mountPath: /var/lib/berth/agent}
            - {name: token, mountPath: /etc/berth/join, readOnly: true}
            - {name: docker-root, mountPath: {{ $agent.dockerRoot | quote }}, readOnly: true}
      volumes:
        - name: docker
          hostPath: {path: {{ $agent.dockerSocket | quote }}, type: Socket}
        # The engine mounts files from it into tasks, so it has the same path on the node.
        - name: state
          hostPath: {path: /var/lib/berth/agent, type: DirectoryOrCreate}
        # The agent watches how full its disk is.
        - name: docker-root
          hostPath: {path: {{ $agent.dockerRoot | quote }}, type: Directory}
        - name: token
          secret: {secretName: {{ $agent.tokenSecret | quote }}, defaultMode: 0400}
{{- end }}
