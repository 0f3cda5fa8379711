# The config of berth-server.service, which reads it when it starts. Every key is optional, and
# /usr/share/doc/berth/docs/reference/config.md lists them all. Single values show their defaults.

# What ARNs say.
#region: us-east-1
#accountId: "000000000000"

# An agent that is away this long has its instance declared lost.
#agentLostSeconds: 120

# Stopped tasks and jobs are kept this long, and within this size.
#historyDays: 7
#historyMaxMib: 1024

# Your own certificate, in place of the one from `berth init`. It is read again when it changes.
#tls:
#  certFile: /etc/berth/server.crt
#  keyFile: /etc/berth/server.key
#  caFile: /etc/berth/ca.crt

# Whether Prometheus may scrape /metrics without a key.
#access:
#  openMetrics: false

# Addresses for tasks in awsvpc mode.
#subnets:
#  - {id: subnet-a, zone: a, cidr: 10.80.0.0/20}

# Machines that capacity providers launch, and the address that they dial.
#advertiseAddress: berth.example.com:7400
#instanceGroups:
#  - name: gpu
#    driver: exec
#    command: [/etc/berth/gpu-driver]
#    max: 10
#    zones: [a]
#    instanceType: g4dn.xlarge
