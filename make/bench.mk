.PHONY: bench

bench: lab ## Measure Unmoor, beside Cluster Autoscaler if PEER names its binary. The workloads on real nodes need root. Options: RUNS, ONLY, CHART
	go run ./test/bench -peer='$(PEER)' -runs=$(or $(RUNS),3) -only='$(ONLY)' -chart='$(CHART)'
