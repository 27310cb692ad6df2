# K8S_VERSION picks the control plane: 1.30.3, 1.34.3 (the default) or 1.37.2. K8S_BIN names a directory with your own.
export K8S_VERSION K8S_BIN

.PHONY: lab demo soak

lab: ## Provide and cache etcd, Kubernetes, the CSI sidecars, cert-manager, helm, kubectl, Prometheus and buildah for the tests
	@go run ./test/lab/binaries/provide $(LAB_SKIP)

bench demo soak: LAB_SKIP := cert-manager prometheus promtool buildah

demo: lab ## Show stuck pods being freed, with no cluster or cloud; KEEP=1 leaves the lab up to play with
	@echo "Building Unmoor and the demo (about 5 minutes the first time)"
	@go build -o bin/ ./cmd/unmoor ./test/demo
	@UNMOOR_BIN=bin/unmoor bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

soak: lab ## Run two replicas under churn and faults; DURATION=30m CLOUD=azure SEED=number FAULTS=0 SCALER=0 OUTAGES=1
	@go build -o bin/ ./cmd/unmoor ./test/soak
	@UNMOOR_BIN=bin/unmoor bin/soak $(if $(DURATION),-duration=$(DURATION)) $(if $(CLOUD),-cloud=$(CLOUD)) $(if $(SEED),-seed=$(SEED)) \
		$(if $(FAULTS),-faults=$(FAULTS)) $(if $(SCALER),-scaler=$(SCALER)) $(if $(OUTAGES),-outages=$(OUTAGES))
