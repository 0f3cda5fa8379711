# shellcheck shell=bash
# Installing and building, for the scripts in the folder above. It leaves them in the project's root.

cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.." || exit
source scripts/lib/packages.sh
source scripts/lib/release.sh

# Debian's programs first: a compiler, python3 or docker from elsewhere does not match its libraries.
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
BERTH_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/berth
export BERTH_TOOLS=${BERTH_TOOLS:-$BERTH_CACHE/tools}
BERTH_BUILD_FOLDER=${BERTH_BUILD_FOLDER:-build}

say() { printf '\n==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "$(basename "$0")" "$*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "this needs root, and there is no sudo: $*"
    sudo "$@"
  fi
}

is_installed() {
  # Debian's docker.io would take the place of an engine from Docker's own packages.
  if [[ $1 == docker.io ]] && command -v dockerd >/dev/null; then return; fi
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

install_packages() {
  command -v dpkg-query >/dev/null ||
    die "this script is for Debian and Ubuntu. Elsewhere, see scripts/lib/packages.sh and CONTRIBUTING.md."
  local package missing=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0

  say "Installing from Debian: ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  as_root "${apt[@]}" update || echo "Going on with the package lists that are here." >&2
  # Debian 13 has Docker's client and its builder in packages of their own.
  if [[ " ${missing[*]} " == *" docker.io "* && -n $(apt-cache madison docker-cli) ]]; then
    missing+=(docker-cli docker-buildx)
  fi
  as_root "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
  # Debian starts these, most on every interface. The tests start their own.
  for package in docker-registry etcd-server prometheus; do
    if [[ " ${missing[*]} " == *" $package "* && -d /run/systemd/system ]]; then
      as_root systemctl disable --now "${package%-server}"
    fi
  done
}

# install_conda FOLDER WHAT_IS_SKIPPED_WITHOUT PACKAGE...
install_conda() {
  local folder=$1 package missing=()
  for package in "${@:3}"; do
    compgen -G "$folder/conda-meta/$package-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ! command -v micromamba >/dev/null; then
    [[ ${CI:-} != true ]] || die "CI needs micromamba, to install ${missing[*]}"
    say "Without micromamba on the PATH, these cannot be installed: ${missing[*]}"
    echo "$2" >&2
    return
  fi
  say "Installing from conda-forge into $folder: ${missing[*]}"
  local verb=create
  if [[ -d $folder/conda-meta ]]; then verb=install; fi
  micromamba "$verb" --yes --quiet --prefix "$folder" --override-channels \
    --channel conda-forge "${missing[@]}"
}

install_tools() {
  install_conda "$BERTH_TOOLS" \
    "The tests that use them are skipped, and so are buf's checks." \
    "${CONDA_PACKAGES[@]}"
}

install_node_modules() {
  # Node.js from elsewhere brings its own npm, with which Debian's conflicts.
  command -v npm >/dev/null || install_packages "${NODE_PACKAGES[@]}"
  [[ node_modules/.package-lock.json -nt package-lock.json ]] && return
  say "Installing from npm into node_modules/"
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
}

# build TARGET [CMAKE_OPTION]...
build() {
  say "Building $1 in $BERTH_BUILD_FOLDER/"
  local options=("${@:2}")
  if [[ ${CI:-} == true ]]; then options+=(-DBERTH_WERROR=ON); fi
  # A folder that is already configured keeps its generator.
  [[ -e $BERTH_BUILD_FOLDER/CMakeCache.txt ]] || options+=(-G Ninja)
  cmake -S . -B "$BERTH_BUILD_FOLDER" --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build "$BERTH_BUILD_FOLDER" --target "$1" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# Requires build/berth.
make_package() {
  install_packages "libstdc++-$(g++ -dumpversion)-pic"
  say "Making the archive and the Debian package"
  scripts/lib/make-packages build
}

# make_root NAME SUITE PACKAGE...: makes build/NAME.tar, by way of the cache.
make_root() {
  mkdir -p "$BERTH_CACHE"
  as_root scripts/lib/debian-root "$2" "$(IFS=, && echo "${*:3}")" "$BERTH_CACHE/$1.tar"
  ln -sf "$BERTH_CACHE/$1.tar" build/
}

build_with_tests() { build all -DBERTH_BUILD_TESTS=ON; }
