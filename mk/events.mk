.PHONY: test-eventsource test-openapi bench-events

test-eventsource: ## follow a topic in Chromium, through nginx, while nodes are killed
	go test -tags browser -count 1 -run EventSource ./test/e2e

test-openapi: ## check a real node's answers against docs/openapi.yaml
	go test -C test/openapi -count 1 ./...

bench-events: ## time a rare topic, 10,000 subscribers, and what a topic adds to a post (Linux; ARGS=-short is a tenth)
	go test -run '^$$' -bench Events -benchtime 1x $(ARGS) ./test/e2e
