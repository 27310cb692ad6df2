#!/usr/bin/env bash
# Writes the agent, the CLI and the archives of the images to a directory, and there in release/ the chart and image of an earlier commit.
set -euo pipefail

out=${1:?usage: images.sh DIRECTORY REPOSITORY COMMIT} repository=${2:?} release=${3:?}
cd "$(dirname "$0")/../.."
arch=$(go env GOHOSTARCH)

# A store of its own leaves the user's images alone.
rm -rf "$out/store" "$out"/*.tar
mkdir -p "$out/store" "$out/agent"
printf '[storage]\ndriver = "vfs"\nrunroot = "%s/run"\ngraphroot = "%s/graph"\n' "$out/store" "$out/store" >"$out/store/storage.conf"
export CONTAINERS_STORAGE_CONF=$out/store/storage.conf BUILDAH_ISOLATION=chroot CGO_ENABLED=0

# image writes what `make image` builds of the working directory.
image() {
  local dist=$1 tag
  tag=$(sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
  make image BUILDER=buildah ARCHES="$arch" DIST="$dist" IMAGE="$repository" TAG="$tag"
  buildah push "$repository:$tag" "docker-archive:$dist/unmoor.tar:$repository:$tag"
}

if [[ ! -e $out/release/$repository/$release ]]; then
  source=$(mktemp -d)
  trap 'rm -rf "$source"' EXIT
  rm -rf "$out/release"
  git archive "$release" | tar -xC "$source"
  (cd "$source" && image "$out/release")
  cp -r "$source/manifests/chart" "$out/release/"
  mkdir -p "$out/release/$repository/$release"
fi

image "$out"
ln -sf "unmoor-linux-$arch" "$out/unmoor"

go build -trimpath -ldflags=-s -o "$out/agent/" ./test/nodes/agent
buildah build --file test/nodes/agent/Dockerfile --tag "docker-archive:$out/agent.tar:localhost/agent:lab" "$out/agent"
rm -rf "$out/store"
