# `make help` lists the targets. Those beyond the everyday ones are in mk/.

MODULES := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path './dist/*' | sort))
# The peer benchmarks and the browser tests need more than Go, or more time.
TESTED := . $(filter ./examples/%,$(MODULES))

.PHONY: test build vet lint help

# The simulator runs each seed on one goroutine, so the race detector would only slow it.
# By default the detector also sleeps for a second as each process exits.
test: export GORACE = atexit_sleep_ms=0
test: ## run the tests, under the race detector
	@go test ./internal/sim
	@set -e; for m in $(TESTED); do (cd $$m && go test -race $$(go list ./... | grep -v /internal/sim)); done

build: ## build bin/tomcast
	go build -o bin/ ./cmd/tomcast

vet: ## run go vet on every module
	@set -e; for m in $(MODULES); do (cd $$m && go vet ./...); done

lint: ## run golangci-lint on every module
	@set -e; lint=$$(go tool -modfile=.ci/lint.mod -n golangci-lint); \
	for m in $(MODULES); do (cd $$m && $$lint run --config $(CURDIR)/.golangci.yml ./...); done

help: ## list the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 18

include $(wildcard mk/*.mk)
