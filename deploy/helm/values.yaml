# docs/operations/kubernetes.md explains the chart.

image:
  # Build it from deploy/docker/Dockerfile, and push it where the cluster can pull.
  repository: berth
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

server:
  # More than one needs etcd.endpoints.
  replicas: 1
  # The server's config file. A change restarts the server, and no container.
  config: {}
  logLevel: info
  storage:
    size: 20Gi
    # The cluster's default class if empty. Every reply waits for a sync, so choose a fast one.
    className: ""
  service:
    # Hosts outside Kubernetes need LoadBalancer or NodePort, and its name in tls.extraHosts.
    type: ClusterIP
    grpcPort: 7400
    httpPort: 7401
    annotations: {}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # On etcd, servers prefer to be on different nodes and zones, unless this has a podAntiAffinity.
  affinity: {}
  # For drivers, secret hooks and the log store's bucket.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# An etcd that you run for Berth, and never that of Kubernetes. leaseSeconds and maxLogMib go in
# server.config.etcd.
etcd:
  # Its members, as http://HOST:PORT or https://HOST:PORT.
  endpoints: []
  # What the keys begin with; /berth/NAMESPACE/RELEASE/ by default.
  prefix: ""
  # A Secret whose ca.crt signs etcd's certificates. It turns TLS on.
  caSecret: ""
  # A Secret with the tls.crt and tls.key to show etcd.
  clientSecret: ""
  # For an etcd with authentication on: a user, and a Secret with its `password`.
  user: ""
  passwordSecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes. If empty, a Job makes a CA
  # once, and a certificate at each upgrade.
  existingSecret: ""
  # Names and IP addresses that the chart's certificate bears, besides the Services' and localhost.
  extraHosts: []

keys:
  # A Secret with master.key and admin.credentials, as `berth init` writes them. If empty, a Job
  # makes them once, in the cluster.
  existingSecret: ""

# Makes nodes that run a Docker engine into instances. Kubernetes does not count what Berth runs
# there, so select nodes that are set aside for it.
agent:
  enabled: false
  cluster: default
  # A Secret whose `token` is from `berth token create`. The pods wait until it exists.
  tokenSecret: berth-join-token
  # Only tasks in awsvpc mode need it.
  privileged: true
  dockerSocket: /var/run/docker.sock
  dockerRoot: /var/lib/docker
  # More flags of `berth agent`.
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {berth/agent: "true"}
  tolerations: []

# The first two need the Prometheus Operator.
monitoring:
  serviceMonitor:
    enabled: false
    # A Secret with the `id` and `secret` of a viewer's key. It may be empty only with
    # server.config.access.openMetrics.
    keySecret: ""
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

backup:
  enabled: false
  schedule: "17 */6 * * *"
  # How many of the newest copies are kept.
  keep: 28
  storage:
    # If empty, the chart makes a claim, which outlives the release.
    existingClaim: ""
    size: 20Gi
    className: ""
