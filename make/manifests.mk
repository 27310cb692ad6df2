HELM ?= helm
CHART := manifests/chart

.PHONY: manifests

manifests: ## Rewrite manifests/install.yaml and the kustomization from the chart
	HELM=$(HELM) manifests/generate.sh manifests
