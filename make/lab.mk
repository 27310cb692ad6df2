# K8S_VERSION picks the control plane: 1.30.3, 1.34.3 (the default) or 1.37.2. K8S_BIN names a directory with your own.
export K8S_VERSION K8S_BIN

.PHONY: lab

lab: ## Provide and cache etcd, Kubernetes, helm and kubectl for the tests
	@go run ./test/lab/binaries/provide
