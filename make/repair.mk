.PHONY: test-repair test-repair-versions

test-repair: lab ## Run the repair proof on one control plane
	go test -count=1 -timeout=20m ./test/e2e/repair

test-repair-versions: ## Run the repair proof on 1.30.3, on 1.34.3, and on 1.37.2 with affinity mutable
	$(MAKE) test-repair K8S_BIN= K8S_VERSION=1.30.3
	$(MAKE) test-repair K8S_BIN= K8S_VERSION=1.34.3
	K8S_FEATURE_GATES=MutablePVNodeAffinity=true $(MAKE) test-repair K8S_BIN= K8S_VERSION=1.37.2
