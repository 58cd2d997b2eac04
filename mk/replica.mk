.PHONY: test-jobqueue bench-snapshot bench-timers

test-jobqueue: ## run the job queue through crashes, partitions, wipes, a wrong clock and an upgrade
	go test -count 5 -run Faults ./examples/jobqueue

bench-snapshot: ## measure a snapshot's pause, memory and time, for a map and an OrderedMap
	go test -run '^$$' -bench LiveSnapshot -benchtime 5x ./replica

# The functions that estimate, convert and compare group time.
GROUP_TIME_FUNCTIONS := groupClock|readWallClocks|[aA]ppDeadline|appTimer|MicrosToTime|TimeToMicros|runTimerIfDue|getDeadline|\.GroupTime

bench-timers: ## measure a timer's lateness and log entries, and group time's share of Submit's CPU time
	go test -run '^$$' -bench TimerLateness -benchtime 200x ./replica
	@set -e; directory=$$(mktemp -d); trap 'rm -r "$$directory"' EXIT; \
	for callers in 1 256; do \
		go test -run '^$$' -bench "^BenchmarkSubmit$$/memory/^$$callers$$" -benchtime $(or $(BENCHTIME),8s) -o "$$directory/test" -cpuprofile "$$directory/profile" ./replica | grep ^Benchmark; \
		go tool pprof -top -nodefraction 0 -focus '$(GROUP_TIME_FUNCTIONS)' "$$directory/test" "$$directory/profile" 2>&1 | sed -n 's/^Showing nodes accounting for/  group time:/p'; \
	done
