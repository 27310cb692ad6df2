# unpack.sh PREFIX PACKAGES PROGRAM...
# Unpacks the packages, and those that they need and the system lacks. Each program gets a launcher in PREFIX/launchers.
set -euf
prefix=$1 packages=$2
shift 2
command -v apt-get >/dev/null || { echo "There is no apt-get. Install these yourself, on the PATH: $*" >&2; exit 1; }
mkdir -p "$prefix/apt/lists/partial" "$prefix/apt/archives/partial" "$prefix/launchers" "$prefix/.config/containers"
cd "$prefix"

# With lists of its own, apt needs no root and changes nothing.
apt() { apt-get -q -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o Debug::NoLocking=true "$@"; }
apt update
apt install --yes --download-only --reinstall --no-install-recommends $packages
find apt -name '*.deb' -print0 | xargs -0 -I{} dpkg -x {} .
rm -r apt

# buildah wants a policy, though it pulls nothing.
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >.config/containers/policy.json
for program; do
  cat >"launchers/$program" <<'END'
#!/bin/sh
root=$(cd "$(dirname "$0")/.." && pwd) libraries=lib/$(uname -m)-linux-gnu
HOME=$root LD_LIBRARY_PATH=$root/usr/$libraries:$root/$libraries CONTAINERS_HELPER_BINARY_DIR=$root/usr/lib/podman exec "$root/usr/bin/${0##*/}" "$@"
END
  chmod +x "launchers/$program"
done
