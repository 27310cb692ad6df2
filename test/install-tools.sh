#!/usr/bin/env bash
# Installs the programs that the tests need beside Go and the lab, if any is missing. None of them has a service.
set -euo pipefail

missing=()
for need in make:make gcc:build-essential git:git zip:zip unzip:unzip ip:iproute2 update-ca-certificates:ca-certificates; do
  PATH=$PATH:/usr/sbin command -v "${need%%:*}" >/dev/null || missing+=("${need##*:}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "Some tests will fail without what Debian packages as: ${missing[*]}" >&2
  exit 0
fi
echo "Installing ${missing[*]} with apt-get (about a minute)"
sudo=$( ((EUID == 0)) || echo sudo)
$sudo apt-get update -q
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"
