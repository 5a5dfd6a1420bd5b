#!/usr/bin/env bash
# Installs the last commit in each of the three ways, outside the checkout, and runs the result.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q . "$work/source"
git -C "$work/source" checkout -q -B release "$commit"
cd "$work"

expect() {
  [[ $2 == "$3" ]] || {
    printf '%s: got\n%s\nwant\n%s\n' "$1" "$2" "$3" >&2
    exit 1
  }
}

# job writes, compacts and reads a table with one binary, in an empty directory.
job() (
  how=$1 tabled=$2
  cd "$(mktemp -d "$work/job.XXXXXX")"
  expect "$how, --version" "$("$tabled" --version)" "tabled version $version"
  {
    "$tabled" patch users '{"1":"alice","2":"bob","3":"carol"}'
    "$tabled" put users 1 alicia
    "$tabled" delete users 2
    "$tabled" compact users
  } >/dev/null
  expect "$how, scan" "$("$tabled" scan users)" '{"key":"1","value":"alicia"}
{"key":"3","value":"carol"}'
  echo "ok  $how"
)

# Go fetches the module from the clone, as it would from its host.
export CGO_ENABLED=0 GOPRIVATE=$module GOWORK=off
export GIT_CONFIG_COUNT=2
export GIT_CONFIG_KEY_0=url.file://$work/source.insteadOf GIT_CONFIG_VALUE_0=https://$module
export GIT_CONFIG_KEY_1=protocol.file.allow GIT_CONFIG_VALUE_1=always
version=$(go list -m -f '{{.Version}}' "$module@$commit")
echo "version $version"

GOBIN=$work/bin go install "$module/cmd/tabled@$commit"
job "go install" "$work/bin/tabled"

mkdir service
(
  cd service
  cp "$work/source/examples/quickstart/main.go" .
  go mod init example.com/service 2>/dev/null
  go get "$module@$commit"
  go mod tidy
  expect "go get, version" "$(go list -m -f '{{.Version}}' "$module")" "$version"
  expect "go get, output" "$(go run .)" "$(go -C "$work/source" run ./examples/quickstart)"
  echo "ok  go get"
)

PLATFORMS=$(go env GOOS)/$(go env GOARCH) source/scripts/dist.sh "$work/dist" >/dev/null
tar -xzf dist/*.tar.gz
job "the archive" "$work"/tabled-*/tabled
