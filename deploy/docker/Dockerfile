# From the project's root:
#   DOCKER_BUILDKIT=1 docker build -f deploy/docker/Dockerfile -t berth:0.1.0 .
# With --build-arg PACKAGE=given, it takes the context's berth_*.deb and compiles nothing.
ARG BASE=debian:12-slim
ARG PACKAGE=compiled

FROM ${BASE} AS compiled
COPY . /source
RUN /source/scripts/package && cp /source/build/berth_*.deb /berth.deb

FROM scratch AS given
COPY berth_*.deb /berth.deb

FROM ${PACKAGE} AS package

FROM ${BASE}
COPY --from=package /berth.deb /tmp/
# The user has a fixed id, so that a volume fits every version of the image.
RUN useradd --uid 7400 --user-group --home-dir /var/lib/berth/server berth \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      /tmp/berth.deb conntrack containernetworking-plugins curl iproute2 iptables nftables \
 && rm -rf /tmp/berth.deb /var/lib/apt/lists/*
USER 7400:7400
EXPOSE 7400 7401
ENTRYPOINT ["berth"]
CMD ["--help"]
