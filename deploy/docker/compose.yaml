# A server and an agent on one Linux host, on its loopback address. docs/operations/install.md says
# how to open the server to other hosts.
name: berth

x-berth: &berth
  image: ${BERTH_IMAGE:-berth:0.1.0}
  network_mode: host

services:
  server:
    <<: *berth
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    command:
      - server
      - --data-dir=/var/lib/berth/server
      - --grpc-addr=${BERTH_LISTEN:-127.0.0.1}:7400
      - --http-addr=${BERTH_LISTEN:-127.0.0.1}:7401
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    volumes: [server:/var/lib/berth/server]

  agent:
    <<: *berth
    pull_policy: never
    command:
      - agent
      - --state-dir=${BERTH_STATE_DIR:-/var/lib/berth/agent}
      - --docker-socket=/host/run/docker.sock
    # With BERTH_RUNTIME=nvidia, NVIDIA's toolkit gives it the library by which it finds the GPUs.
    runtime: ${BERTH_RUNTIME:-runc}
    environment: [BERTH_JOIN_TOKEN, NVIDIA_VISIBLE_DEVICES=all, NVIDIA_DRIVER_CAPABILITIES=utility]
    depends_on: [server]
    # So it comes back after a reboot. Stop it before you deregister its instance, or it joins again.
    restart: unless-stopped
    user: root
    # For tasks in awsvpc mode it wires networks, and finds their namespaces by process id.
    privileged: ${BERTH_PRIVILEGED:-true}
    pid: host
    volumes:
      # This is the socket's folder, because a mount of the socket would miss one that is made anew.
      - ${BERTH_DOCKER_SOCKET_DIR:-/run}:/host/run
      # It watches how full the engine's disk is.
      - ${BERTH_DOCKER_ROOT:-/var/lib/docker}:${BERTH_DOCKER_ROOT:-/var/lib/docker}:ro
      # The engine mounts files from it into tasks, so it has the same path on the host.
      - ${BERTH_STATE_DIR:-/var/lib/berth/agent}:${BERTH_STATE_DIR:-/var/lib/berth/agent}

volumes:
  server:
