# shellcheck shell=bash disable=SC2034
# Everything that Berth is built, tested and checked with.

BUILD_PACKAGES=(
  g++ cmake ninja-build pkg-config ccache mold
  libabsl-dev libboost-dev libcli11-dev libcurl4-openssl-dev libre2-dev librocksdb-dev
  libjemalloc-dev libldns-dev libpugixml-dev libspdlog-dev libssl-dev libyaml-dev nlohmann-json3-dev
  liblz4-dev libzstd-dev libprotobuf-dev protobuf-compiler libgrpc++-dev prometheus-cpp-dev
  # Berth uses none of these, but the CMake files of gRPC and prometheus-cpp stop without them.
  protobuf-compiler-grpc libc-ares-dev libcivetweb-dev civetweb zlib1g-dev
)

# For talking to an engine, and making an image without a registry.
IMAGE_PACKAGES=(curl busybox-static)

# For scripts/lib/private-engine.
ENGINE_PACKAGES=(conntrack docker.io iproute2 iptables nftables)

TEST_PACKAGES=(
  libgtest-dev libgmock-dev libbenchmark-dev python3-pytest python3-boto3 python3-dnspython
  docker-registry containernetworking-plugins ca-certificates socat
  etcd-server etcd-client rocksdb-tools
)

# For testing and checking the console, with what package.json lists. Building needs none of it.
BROWSER_PACKAGES=(chromium)
NODE_PACKAGES=(nodejs npm)

# For scripts/package.
PACKAGING_PACKAGES=(binutils patchelf)

# For the tests of the package, the image, the chart, the alerts and the manual.
SHIPPING_PACKAGES=(
  debootstrap debian-archive-keyring git openssl prometheus systemd
  python3-grpcio python3-protobuf python3-yaml
)

# What the Debian package depends on and recommends, which the tests' minimal Debian 12 has.
HOST_PACKAGES=(
  ca-certificates passwd conntrack containernetworking-plugins curl iproute2 iptables nftables
)

# For scripts/test-vm, and for the Debian 13 in its virtual machine.
VM_PACKAGES=(qemu-system-x86 e2fsprogs debootstrap debian-archive-keyring)
GUEST_PACKAGES=(
  "${HOST_PACKAGES[@]}" linux-image-cloud-amd64 systemd-sysv dbus udev docker.io docker-cli apparmor
)

LINT_PACKAGES=(git clang-format clang-tidy shellcheck flake8)

# From conda-forge, through micromamba, since Debian 12 lacks them or has them too old.
CONDA_PACKAGES=(
  awscli opentofu terraform-provider-aws grpcurl buf traefik moto
  kubernetes-helm kubernetes-server kubernetes-client etcd docker-compose seaweedfs torchx
)

# What scripts/bench compares Berth with.
PEER_PACKAGES=(nomad kubernetes-server etcd)
