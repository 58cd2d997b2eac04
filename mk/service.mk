.PHONY: test-netns test-operations test-alerts bench-http bench-commands bench-restart bench-overload

test-netns: ## partitions, and docs/operations.md, on network namespaces (needs root, ip, nft, tcpdump, curl)
	go test -tags netns -count 1 -run Machines ./test/e2e

test-operations: ## test roles and the operator's tools with real processes (uses zsh and fish if installed)
	go test -tags operations -run 'Cluster|Completion|Inspect|NonVoter|StatusWatch|UnequalLinks' ./test/e2e ./test/linearizability

test-alerts: ## check the alert rules (needs promtool)
	promtool check rules deploy/alerts.yml
	promtool test rules deploy/alerts_test.yml

bench-http: ## time posts and streams beside an empty handler
	go test -run '^$$' -bench . ./internal/httpapi/messages

bench-commands: ## time send and tail on a million lines, and on mixed sizes
	go test -run '^$$' -bench Commands -benchtime 3x ./test/e2e

bench-overload: ## measure a node under stalled streams, and small posts beside large ones (Linux)
	go test -run '^$$' -bench 'StalledStreams|SmallPost' -benchtime 1x ./test/e2e

bench-restart: ## find the longest pause in rolling restarts under load
	go test -run '^$$' -bench RollingRestart -benchtime 5x ./test/e2e
