#!/usr/bin/env bash
# Installs what the tests on real brokers need and this machine lacks: with apt-get where
# that needs no password, or else from conda-forge into the directory $1, whose bin the
# caller puts on the PATH. It names what is still missing, and does not fail for that.
set -euo pipefail
prefix=$1
PATH=$PATH:$prefix/bin

# The program, its Debian package and its conda-forge package.
tools='
javac     default-jdk-headless  openjdk
mvn       maven                 maven
kcat      kcat                  -
curl      curl                  curl
jq        jq                    jq
chromium  chromium              -
pip       python3-pip           pip
initdb    postgresql            postgresql
weed      -                     seaweedfs
npm       npm                   nodejs
redis-server  redis-server      redis-server
redis-cli     redis-tools       redis-server
'

has() {
  case $1 in
  pip) python3 -m pip --version >/dev/null 2>&1 ;;
  initdb) command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ;;
  *) command -v "$1" >/dev/null ;;
  esac
}

# missing prints one column of the tools that are not installed.
missing() {
  while read -r -a tool; do
    if ((${#tool[@]})) && [ "${tool[$1]}" != - ] && ! has "${tool[0]}"; then echo "${tool[$1]}"; fi
  done <<<"$tools"
}

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo -n "${as_root[@]}")
# shellcheck disable=SC2086 # a word for each package
if packages=$(missing 1) && [ -n "$packages" ] && "${as_root[@]}" apt-get update -qq 2>/dev/null; then
  echo "installing with apt-get:" $packages
  "${as_root[@]}" apt-get install -qq -y --no-install-recommends $packages || true
fi

# shellcheck disable=SC2086
if packages=$(missing 2) && [ -n "$packages" ] && conda=$(command -v micromamba mamba conda | head -1 || true) && [ -n "$conda" ]; then
  echo "installing into $prefix:" $packages
  [ -d "$prefix/conda-meta" ] && verb=install || verb=create
  "$conda" "$verb" -q -y -p "$prefix" --override-channels -c conda-forge $packages || true
fi

# shellcheck disable=SC2086
if programs=$(missing 0) && [ -n "$programs" ]; then
  echo "could not install:" $programs"; the tests that need them are skipped, and listed at the end"
fi
