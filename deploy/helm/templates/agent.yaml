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
            - --docker-socket=/host/run/{{ base $agent.dockerSocket }}
            {{- range $agent.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Where NVIDIA's runtime is the default, it then provides the library that finds the GPUs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - {name: docker, mountPath: /host/run}
            - {name: state, mountPath: /var/lib/berth/agent}
            - {name: token, mountPath: /etc/berth/join, readOnly: true}
            - {name: docker-root, mountPath: {{ $agent.dockerRoot | quote }}, readOnly: true}
      volumes:
        # This is the socket's folder, because a mount of the socket would miss one that is made anew.
        - name: docker
          hostPath: {path: {{ dir $agent.dockerSocket | quote }}, type: Directory}
        # The engine mounts files from it into tasks, so it has the same path on the node.
        - name: state
          hostPath: {path: /var/lib/berth/agent, type: DirectoryOrCreate}
        # The agent watches how full its disk is.
        - name: docker-root
          hostPath: {path: {{ $agent.dockerRoot | quote }}, type: Directory}
        - name: token
          secret: {secretName: {{ $agent.tokenSecret | quote }}, defaultMode: 0400}
{{- end }}
