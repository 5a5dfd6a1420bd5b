GOLANGCI_LINT_VERSION := v2.13.2
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tabled
GOLANGCI_LINT ?= $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# Without -vet=off, go test analyses every dependency again, for some of the checks that lint runs.
GO_TEST := go test -vet=off

# With no package named, go test prints the list of skipped tests even when the rest pass.
INTEGRATION := cd integration && CGO_ENABLED=0 $(GO_TEST)

# Where scripts/install-test-tools.sh puts what the system has no package for.
TOOLS := $(CACHE)/tools
export PATH := $(PATH):$(TOOLS)/bin

.PHONY: tools test soak soak-unit soak-brokers bench zombie lint dist check-install

# The programs that the tests need beside Go.
tools:
	scripts/install-test-tools.sh "$(TOOLS)"

# Unit tests with the race detector, then the pure-Go build against real brokers.
test: tools
	TABLED_FULL=1 $(GO_TEST) -race -timeout 20m ./...
	$(INTEGRATION) ./cmd/... ./internal/...
	$(INTEGRATION) -parallel 4 -timeout 45m

# The same, with longer random runs.
soak: soak-unit soak-brokers

soak-unit: tools
	TABLED_SOAK=1 $(GO_TEST) -race -count=1 -timeout 2h ./...

soak-brokers: tools
	export TABLED_SOAK=1 && $(INTEGRATION) -v -parallel 4 -timeout 3h

# Speed and memory beside the peers. For the flags: make bench BENCH=-help
bench:
	cd integration && CGO_ENABLED=0 go run ./cmd/bench $(BENCH)

# A deleted key that lives on in the peers, and not in tabled.
zombie:
	cd integration && CGO_ENABLED=0 go run ./cmd/zombie

# Archives for Linux and macOS in dist/. Windows is compiled, and not shipped.
dist:
	scripts/dist.sh
	CGO_ENABLED=0 GOOS=windows go build ./...

# The last commit through go install, go get and this platform's archive.
check-install:
	scripts/check-install.sh

# Without cgo, the checks reuse what the integration tests have compiled.
lint: export CGO_ENABLED=0
lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	cd integration && go vet ./...
	$(GOLANGCI_LINT) run ./...
	cd integration && $(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
