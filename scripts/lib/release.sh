# shellcheck shell=bash
# The last release, which the upgrade tests run beside the current build.

RELEASED_COMMIT=8c4c3590c991c3acf842976ecce156a3d5a0212e
RELEASED_BINARY=${XDG_CACHE_HOME:-$HOME/.cache}/berth/releases/$RELEASED_COMMIT/berth
export BERTH_OLD_BINARY=${BERTH_OLD_BINARY:-$RELEASED_BINARY}

# Builds the release's `berth` into the cache, unless it is there and still runs. It needs setup.sh.
build_release() {
  [[ $BERTH_OLD_BINARY == "$RELEASED_BINARY" ]] || return 0
  if "$RELEASED_BINARY" version &>/dev/null; then return; fi
  if ! git cat-file -e "$RELEASED_COMMIT^{commit}" 2>/dev/null; then
    local reason="this checkout lacks the released commit $RELEASED_COMMIT; fetch the whole history"
    [[ ${CI:-} != true ]] || die "the upgrade tests cannot run: $reason"
    say "The upgrade tests are skipped: $reason"
    return
  fi

  say "Building the released commit ${RELEASED_COMMIT:0:7} for the upgrade tests"
  local source=${RELEASED_BINARY%/*}/source
  rm -rf "$source"
  mkdir -p "$source"
  git archive "$RELEASED_COMMIT" | tar -x -C "$source"
  # A newer compiler's warnings about the release cannot be mended, so they are not errors.
  (cd "$source" && CI='' BERTH_BUILD_FOLDER=build build berth)
  mv "$source/build/berth" "$RELEASED_BINARY"
  rm -rf "$source"
}
