# The benchmarks. bench/README.md lists their variables.

BENCH_BIN := $(CURDIR)/bin/bench
BENCH_DIR ?= $(BENCH_BIN)

BENCH_SELECTION = $(if $(ROWS),-rows '$(ROWS)') $(if $(SYSTEMS),-systems '$(SYSTEMS)') $(if $(DURATION),-duration $(DURATION))

# Only a run of every row and system redraws the chart in the docs.
BENCH_FLAGS = $(BENCH_SELECTION) $(if $(REPEATS),-repeats $(REPEATS)) \
	$(if $(PROFILE),-profiles $(BENCH_BIN)) $(if $(BASELINE),-baseline $(BENCH_BIN)/baseline) \
	-chart $(if $(ROWS)$(SYSTEMS)$(PROFILE)$(BASELINE),$(BENCH_BIN),docs/img)/bench.svg

.PHONY: bench bench-slow bench-faults bench-steady bench-trials bench-peers test-bench

bench: $(if $(BASELINE),,bench-peers) ## compare tomcast with two Raft libraries, or with the checkout at BASELINE
	@go build -C bench -o $(BENCH_BIN)/ ./compare
	@go build -C bench/tomcast -o $(BENCH_BIN)/ .
	@$(if $(BASELINE),go build -C '$(BASELINE)/bench/tomcast' -o $(BENCH_BIN)/baseline/ .)
	@$(BENCH_BIN)/compare -bin $(BENCH_BIN) -dir $(BENCH_DIR) -table $(BENCH_BIN)/results.md $(BENCH_FLAGS)

bench-slow: bench-trials bench-peers ## measure the healthy nodes beside a slow, frozen or distant one, and Raft's too (Linux)
	@$(BENCH_BIN)/trials -bin $(BENCH_BIN) -dir $(BENCH_DIR) $(BENCH_SELECTION) $(ARGS) slow-nodes

bench-faults: bench-trials ## time kills, freezes, a slow link and a 1 GiB join (Linux)
	@$(BENCH_BIN)/trials -dir $(BENCH_DIR) $(ARGS) $(or $(TRIALS),kill freeze slow-link join)

bench-steady: bench-trials ## watch rate and memory through ten minutes of full load (Linux)
	@$(BENCH_BIN)/trials -dir $(BENCH_DIR) $(if $(DURATION),-duration $(DURATION)) $(ARGS) steady

test-bench: ## test the benchmarks' own load generators, proxy and reports
	go test -C bench ./...
	go test -C bench/tomcast ./...

bench-trials:
	@go build -C bench/tomcast -o $(BENCH_BIN)/ ./trials

bench-peers:
	@set -e; for m in etcdraft hashicorp; do go build -C bench/$$m -o $(BENCH_BIN)/ .; done
