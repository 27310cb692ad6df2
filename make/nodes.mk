.PHONY: test-nodes

test-nodes: LAB_SKIP := cert-manager prometheus promtool
test-nodes: lab ## Lose real nodes under a writer, with Unmoor installed from its image. Needs root. RUN=pattern picks scenarios
	@test/install-tools.sh
	go test -tags=nodes -count=1 -parallel=32 -timeout=15m -v -run='$(RUN)' ./test/e2e/nodes
