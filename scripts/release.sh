#!/usr/bin/env bash
# Builds this machine's release into target/dist: the wheel, and an archive of the two programs.
# Each is then installed outside the checkout, and must run the README's job there.
# Needs maturin. Arguments go to cargo in place of --release, as in `release.sh --profile dev`.
set -euo pipefail
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- --release
dist=$PWD/target/dist
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf "$dist"

maturin build "$@" --manifest-path hosts/python/Cargo.toml --out "$dist"

name=bytefusion-$(cargo pkgid | sed 's/.*[@#]//')-$(rustc --print host-tuple)
mkdir "$scratch/$name"
cp LICENSE "$scratch/$name"
cargo build "$@" --locked --bins --package bytefusion-cli --package bytefusion-ballista \
  --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
  while read -r program; do cp "$program" "$scratch/$name"; done
tar -C "$scratch" -czf "$dist/$name.tar.gz" "$name"
rm -r "${scratch:?}/$name"

cp -R sql "$scratch"
cd "$scratch"
tar xzf "$dist/$name.tar.gz"
python3 -m venv environment
environment/bin/pip install --quiet --no-index "$dist"/*.whl
"$name/bytefusion" -q -f sql/triage.sql > rows
grep -q windows-1252 rows
environment/bin/bytefusion -q -f sql/triage.sql | diff rows -
environment/bin/python -c "import bytefusion; print(bytefusion.connect().sql(open('sql/triage.sql').read()))" |
  grep entropy_agg
"$name/bytefusion-ballista" --version
ls -l "$dist"
