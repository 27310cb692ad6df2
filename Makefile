# One set of build flags everywhere, so that every target shares the build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(GOFLAGS)) -trimpath
export AWS_EC2_METADATA_DISABLED := true

CONTROLLER_GEN := go tool -modfile=tools/go.mod controller-gen
CRDS := manifests/chart/files/crds

.PHONY: build generate

build: ## Write bin/unmoor
	go build -o bin/unmoor ./cmd/unmoor

generate: ## Rewrite the generated code and CRDs
	$(CONTROLLER_GEN) object crd:generateEmbeddedObjectMeta=true paths=./internal/api output:crd:dir=$(CRDS)

include $(wildcard make/*.mk)
