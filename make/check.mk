GOLANGCI_LINT_VERSION := 2.12.2
# PACKAGES narrows `make test`, `make test-unit` and `make lint`, as in PACKAGES=./internal/decide/plan.
PACKAGES ?= ./...

.PHONY: test test-suites test-packages test-unit lint drift verify fuzz

# The go command cannot see the binaries that tests start, so results are never cached.
# `make lint` vets. With the race detector, collecting less often saves a quarter of the CPU.
# A test that runs make must not inherit --jobs.
GO_TEST := go test -count=1 -vet=off -parallel 16 -timeout 30m -exec 'env MAKEFLAGS= GOGC=400 GOMEMLIMIT=2GiB'
SUITES = $(filter unmoor.io/unmoor/test/e2e/%,$(shell go list -e $(PACKAGES)))
OTHERS = $(if $(SUITES),$(filter-out $(SUITES),$(shell go list -e $(PACKAGES))),$(PACKAGES))
LONGEST := $(if $(filter ./...,$(PACKAGES)),$(addprefix ./test/e2e/,repair scaler install fix failover upgrade findings))

test: lab ## Run the unit and end-to-end tests, with the race detector in Unmoor
	@test/install-tools.sh
	@$(MAKE) --no-print-directory --keep-going --jobs=2 test-suites test-packages

# The suites run Unmoor as a program, so only that needs the race detector. They wait more
# than they compute, so several run at once, the longest first.
test-suites:
	$(if $(SUITES),CGO_ENABLED=1 go build -race -o bin/unmoor-race ./cmd/unmoor)
	@$(if $(SUITES),UNMOOR_BIN=$${UNMOOR_BIN:-$(CURDIR)/bin/unmoor-race} $(GO_TEST) -p 5 $(LONGEST) $(SUITES))

test-packages:
	@$(if $(OTHERS),CGO_ENABLED=1 $(GO_TEST) -race -p 2 $(OTHERS))

# A package needs the lab if its tests can reach the code that finds the lab's programs.
UNIT_PACKAGES = $(shell go list -test -f '{{.ImportPath}} {{.Deps}}' $(PACKAGES) | \
	awk 'sub(/\.test$$/, "", $$1) && !/test\/lab\/binaries/ { print $$1 }')

test-unit: ## Run the tests that need only Go, without the race detector
	go test $(or $(UNIT_PACKAGES),$(error PACKAGES=$(PACKAGES) has no tests that run without the lab))

# The linter caches a finding with its absolute path. In another checkout it would look there for the nolint comment.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run go vet and golangci-lint
	go vet -tags=nodes $(PACKAGES)
	test -z "$$(gofmt -l test/controlplane test/certmanager)"
	$(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)) run $(PACKAGES)

GENERATED := internal/api/zz_generated.deepcopy.go $(CRDS)/*.yaml docs/reference.md

# A test in manifests/ does the same for the files that come from the chart.
drift: ## Fail if the generated code, the CRDs, the reference or go.mod are out of date
	@before=$$(cksum $(GENERATED)) && $(MAKE) --no-print-directory generate && \
		{ test "$$before" = "$$(cksum $(GENERATED))" || { echo 'Generated files were out of date; commit the new ones.' >&2; exit 1; }; }
	go mod tidy -diff

verify: lint drift test ## Run every check of CI that does not need root

# Left to its default, shrinking the first new input takes the whole minute.
fuzz: ## Fuzz the snapshot reader for FUZZTIME (1m)
	go test ./internal/view/snapshot -run '^$$' -fuzz FuzzRead -fuzzminimizetime 20x -fuzztime $(or $(FUZZTIME),1m)
