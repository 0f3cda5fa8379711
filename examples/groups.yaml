# A server's config for the guides. Its machines are simulated, and it is quick to let them go.
instanceGroups:
  - name: gpu
    driver: exec
    command: [examples/drivers/simulated, machines]
    max: 4
    instanceTypes: [g4dn.xlarge, g4dn.12xlarge]
    idleSeconds: 5
  - name: small
    driver: exec
    command: [examples/drivers/simulated, machines]
    max: 3
    shape: {cpu: 512, memory: 1024}
    idleSeconds: 5
