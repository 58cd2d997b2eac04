.PHONY: bench-locks wallet

bench-locks: build ## compare locks over HTTP with a three-node etcd, which must be on PATH
	@go run -C bench/locks . -tomcast $(CURDIR)/bin/tomcast -dir $(CURDIR)/bin $(ARGS)

wallet: ## try six ways to guard a wallet while its workers are paused
	@go run -C examples/wallet . $(ARGS)
