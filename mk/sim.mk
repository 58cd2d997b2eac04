SEEDS ?= 100000

.PHONY: soak test-mutations

soak: ## play SEEDS seeds through the simulator
	go test ./internal/sim -run Seeds -v -timeout 0 -seeds $(SEEDS)

test-mutations: ## check that the simulator catches each mutation of a protocol rule
	internal/sim/mutations/check
