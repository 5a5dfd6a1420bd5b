#!/bin/sh
# Adds what is new to the records and fixtures of internal/testkit/compat, and removes from the
# records what CHANGELOG.md names. Any other break still fails.
# Missing positions are made on real brokers, which need Java.
set -eu
cd "$(dirname "$0")/.."

export TABLED_RECORD=1 CGO_ENABLED=0
(cd integration && go test -count=1 -run '^TestFrozen')
# shellcheck disable=SC2046 # a word for each package
go test -count=1 -run '^TestFrozen' $(find . -path ./integration -prune -o -name 'frozen*_test.go' -exec dirname {} \; | sort -u) ./internal/testkit/compat
