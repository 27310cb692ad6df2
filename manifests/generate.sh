#!/bin/sh
# Writes install.yaml and kustomization.yaml, rendered from the chart, into the directory given.
set -eu

out=${1:?usage: generate.sh DIRECTORY}
header='# Generated from manifests/chart by `make manifests`. Do not edit.'
rendered=$("${HELM:-helm}" template unmoor "$(dirname "$0")/chart" \
	--namespace unmoor-system --kube-version 1.30.0 --no-hooks --set createNamespace=true)
image=$(printf '%s\n' "$rendered" | sed -n 's/^ *image: "\(.*\)"$/\1/p')

# Helm's versions differ in the empty lines that they leave between documents.
printf '%s\n' "$header" "$rendered" |
	awk '/^$/ { held = held "\n"; next } { printf "%s%s\n", ($0 == "---" ? "" : held), $0; held = "" }' >"$out/install.yaml"

cat >"$out/kustomization.yaml" <<END
$header
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
images:
  - name: ${image%:*}
    newTag: ${image##*:}
END
