#!/usr/bin/env bash
# Writes the agent, the CLI and the archives of both images to a directory. Unmoor's is what `make image` builds.
set -euo pipefail

out=${1:?usage: images.sh DIRECTORY REPOSITORY} repository=${2:?}
cd "$(dirname "$0")/../.."
arch=$(go env GOHOSTARCH)
tag=$(sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)

# A store of its own leaves the user's images alone.
rm -rf "$out/store" "$out"/*.tar
mkdir -p "$out/store" "$out/agent"
printf '[storage]\ndriver = "vfs"\nrunroot = "%s/run"\ngraphroot = "%s/graph"\n' "$out/store" "$out/store" >"$out/store/storage.conf"
export CONTAINERS_STORAGE_CONF=$out/store/storage.conf BUILDAH_ISOLATION=chroot CGO_ENABLED=0

make image BUILDER=buildah ARCHES="$arch" DIST="$out" IMAGE="$repository" TAG="$tag"
buildah push "$repository:$tag" "docker-archive:$out/unmoor.tar:$repository:$tag"
ln -sf "unmoor-linux-$arch" "$out/unmoor"

go build -trimpath -ldflags=-s -o "$out/agent/" ./test/nodes/agent
buildah build --file test/nodes/agent/Dockerfile --tag "docker-archive:$out/agent.tar:localhost/agent:lab" "$out/agent"
rm -rf "$out/store"
