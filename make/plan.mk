CLUSTERS ?= 5000
SEED ?= 1

.PHONY: oracle bench-plan

oracle: lab ## Check plans against kube-scheduler on CLUSTERS generated clusters, from SEED on
	go test ./test/oracle -v -count=1 -timeout=0 -clusters=$(CLUSTERS) -seed=$(SEED)

bench-plan: ## Run the planner's benchmarks, RUNS (5) times each
	go test ./internal/decide/plan -run='^$$' -bench=. -benchmem -benchtime=50x -count=$(or $(RUNS),5) -timeout=0
