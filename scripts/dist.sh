#!/usr/bin/env bash
# Builds the release archives and their checksums into a directory, ./dist by default.
# PLATFORMS overrides the list of platforms.
set -euo pipefail
cd "$(dirname "$0")/.."

out=${1:-dist}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
export CGO_ENABLED=0

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/archives"

# notices prints the licences of all that the command links, since most ask to go with a binary.
notices() {
  {
    echo "go $(go env GOROOT)"
    go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/tabled | sort -u
  } | while read -r module dir; do
    find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | sort | while read -r file; do
      printf '\n==> %s: %s\n\n' "$module" "${file##*/}"
      cat "$file"
    done
  done
}

for platform in $platforms; do
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  go build -trimpath -buildvcs=true -ldflags='-s -w' -o "$stage/tabled" ./cmd/tabled
  # The archive takes its name from the binary, so that it agrees with --version.
  version=$(go version -m "$stage/tabled" | awk '$1 == "mod" { gsub(/[()]/, "", $3); print $3 }')
  name=tabled-$version-$GOOS-$GOARCH
  mkdir "$stage/$name"
  mv "$stage/tabled" "$stage/$name/"
  cp -R README.md CONTRIBUTING.md LICENSE docs "$stage/$name/"
  notices >"$stage/$name/THIRD-PARTY.txt"
  COPYFILE_DISABLE=1 tar -C "$stage" -czf "$stage/archives/$name.tar.gz" "$name"
  echo "$out/$name.tar.gz"
done

sum=(sha256sum)
command -v sha256sum >/dev/null || sum=(shasum -a 256)
(cd "$stage/archives" && "${sum[@]}" -- *.tar.gz >SHA256SUMS)

mkdir -p "$out"
rm -f "$out"/tabled-*.tar.gz
mv "$stage/archives"/* "$out/"
