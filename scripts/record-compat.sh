#!/bin/sh
# Adds what is new to the records and fixtures of internal/compat. A break still fails.
# --from-scratch first throws them all away, which is only for before the first release.
# Missing positions are made on real brokers, which need Java.
set -eu
cd "$(dirname "$0")/.."

case "${1-}" in
"") ;;
--from-scratch) rm -rf internal/compat/testdata ;;
*)
	echo "usage: $0 [--from-scratch]" >&2
	exit 2
	;;
esac

export TABLED_RECORD=1 CGO_ENABLED=0
(cd integration && go test -count=1 -run '^TestFrozen')
# shellcheck disable=SC2046 # a word for each package
go test -count=1 -run '^TestFrozen' $(find . -path ./integration -prune -o -name 'frozen*_test.go' -exec dirname {} \; | sort -u) ./internal/compat
