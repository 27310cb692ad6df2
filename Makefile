# One set of build flags everywhere, so that every target shares the build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(GOFLAGS)) -trimpath
export AWS_EC2_METADATA_DISABLED := true

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -s -X main.version=$(VERSION)

CONTROLLER_GEN := go tool -modfile=tools/go.mod controller-gen
CRDS := manifests/chart/files/crds

.DEFAULT_GOAL := build
.PHONY: help build generate

help: ## List the targets
	@sed -nE 's/^([a-z0-9-]+):.*## (.*)/\1|\2/p' $(MAKEFILE_LIST) | sort | awk -F'|' '{printf "%-22s %s\n", $$1, $$2}'

build: ## Write bin/unmoor, and bin/kubectl-unmoor for use as a kubectl plugin
	go build -ldflags '$(LDFLAGS)' -o bin/unmoor ./cmd/unmoor
	@ln -sf unmoor bin/kubectl-unmoor

generate: ## Rewrite the generated code, the CRDs and the tables of docs/reference.md
	$(CONTROLLER_GEN) object crd:generateEmbeddedObjectMeta=true paths=./internal/api output:crd:dir=$(CRDS)
	go run ./test/reference

include $(wildcard make/*.mk)
