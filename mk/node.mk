.PHONY: test-large bench-state-check

test-large: ## run the node's tests without the race detector, which adds its largest
	go test ./tomcast ./replica ./internal/httpapi/messages

# The functions that capture, hash and compare states.
STATE_CHECK_FUNCTIONS := [sS]tateCheck[^_]|[dD]igest[^C]|Digest$$|snapshotter|[cC]apture

bench-state-check: ## measure the CPU time that comparing states adds to Submit, and to an idle group
	@set -e; directory=$$(mktemp -d); trap 'rm -r "$$directory"' EXIT; \
	go test -run '^$$' -bench StateCheck_Submit -benchtime $(or $(ROUNDS),3)x -o "$$directory/test" -cpuprofile "$$directory/profile" ./replica | grep ^Benchmark; \
	go tool pprof -top -nodefraction 0 -focus '$(STATE_CHECK_FUNCTIONS)' "$$directory/test" "$$directory/profile" 2>&1 | sed -n 's/^Showing nodes accounting for/  state checks, in half of the groups:/p'
	go test -run '^$$' -bench StateCheck_Idle -benchtime $(or $(ROUNDS),3)x ./replica
