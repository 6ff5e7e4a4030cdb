#!/usr/bin/env bash
# Builds the release archives for amd64 and arm64, with their checksums. The same source gives the same bytes.
set -euo pipefail
export LC_ALL=C

version=${1:-}
if [[ $# -gt 2 || ! $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]]; then
	echo "usage: $0 VERSION [FOLDER]; VERSION looks like v1.2.3 or v1.2.3-rc.1, and FOLDER defaults to dist" >&2
	exit 2
fi
root=$(dirname "$(dirname "$(realpath "$0")")")
out=$(realpath -m -- "${2:-$root/dist}")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$root"
mkdir -p "$out"
date=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

archives=()
for arch in amd64 arm64; do
	name=hsha-$version-linux-$arch
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -buildvcs=false -o "$stage/$name/" \
		-ldflags "-s -X github.com/hsha-go/hsha/cmd/internal/version.stamped=$version" ./cmd/...
	find . -maxdepth 1 \( -name '*.md' -o -name 'LICENSE*' \) -exec cp -t "$stage/$name" {} +
	# With the docs goes all that they link to.
	cp -r --parents docs examples bench/README.md netcal/testdata/netcal-vectors.jsonl \
		deploy/haproxy.cfg deploy/kubernetes/hsha.yaml deploy/prometheus/alerts.yml deploy/systemd "$stage/$name"
	tar -C "$stage" -c --sort=name --mtime="@$date" --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX "$name" |
		gzip -n >"$out/$name.tar.gz"
	archives+=("$name.tar.gz")
done
cd "$out"
sha256sum "${archives[@]}" | tee "hsha-$version.sha256"
