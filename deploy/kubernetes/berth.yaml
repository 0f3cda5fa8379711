# Rendered from deploy/helm by scripts/generate. See docs/operations/kubernetes.md.
---
# Source: berth/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
data:
  server.yaml: |
    access:
      adminKeyFile: /etc/berth/keys/admin.credentials
      masterKeyFile: /etc/berth/keys/master.key
    advertiseAddress: berth.berth.svc:7400
    tls:
      caFile: /etc/berth/tls/ca.crt
      certFile: /etc/berth/tls/tls.crt
      keyFile: /etc/berth/tls/tls.key
---
# Source: berth/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
  ports:
    - {name: grpc, port: 7400, targetPort: grpc}
    - {name: https, port: 7401, targetPort: https}
---
# Source: berth/templates/server.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  serviceName: berth
  # Otherwise a pod that a bad config keeps from starting would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: server
        app.kubernetes.io/version: "0.1.0"
      annotations:
        checksum/config: e5e60bf80d8c5c26187de66a092ff4299ddc75eafd99ba231f5d34aa155c577d
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        fsGroup: 7400
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: "berth:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - server
            - --data-dir=/var/lib/berth/server
            - --config=/etc/berth/config/server.yaml
            - --grpc-addr=0.0.0.0:7400
            - --http-addr=0.0.0.0:7401
            - --log-format=json
            - --log-level=info
          env:
            - {name: BERTH_CA_FILE, value: /etc/berth/tls/ca.crt}
            - {name: BERTH_CREDENTIALS, value: /etc/berth/keys/admin.credentials}
            - {name: BERTH_TLS_SERVER_NAME, value: berth.berth.svc}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: https, containerPort: 7401}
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
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
          volumeMounts:
            - {name: data, mountPath: /var/lib/berth}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            - {name: keys, mountPath: /etc/berth/keys, readOnly: true}
      volumes:
        - name: config
          configMap: {name: berth}
        - name: tls
          secret: {secretName: "berth-tls", defaultMode: 0440}
        - name: keys
          secret: {secretName: "berth-keys", defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
