.PHONY: demo demo-web demo-picture chaos bench-demo bench-replica

demo: ## race a deposit against interest at three sites
	go run ./cmd/tomcast demo

demo-web: ## show the three sites on a web page
	go run ./cmd/tomcast demo --web

demo-picture: ## redraw the README's picture of the live bank (needs Chromium)
	go test -C internal/lab/browsertest -count=1 -run '^TestBank_RaceOnProjector$$' . -picture '$(CURDIR)/docs/img/bank.png'

bench-demo: ## time deliveries to the live bank's page, and watch memory, for DURATION at RATE commands a second (Linux)
	go test -C internal/lab/browsertest -run '^$$' -bench BankPage -benchtime 1x -timeout 0 . -duration $(or $(DURATION),30s) -rate $(or $(RATE),20)

chaos: ## run the bank while its sites are killed, frozen and wiped
	go run ./cmd/tomcast demo --chaos

bench-replica: ## time Submit, keyed submits, reads and snapshots, beside the bare node
	go test -run '^$$' -bench . -skip 'StateCheck|LiveSnapshot|TimerLateness' ./replica
