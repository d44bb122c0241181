#!/usr/bin/env bash
# Runs a command while SeaweedFS (`weed`, on the PATH) serves S3 and WebDAV on loopback.
# Usage: with-stores.sh cargo test --test command -- --ignored stores::
set -euo pipefail

command -v weed > /dev/null || { echo "weed is not on the PATH; install SeaweedFS" >&2; exit 1; }
folder=$(mktemp -d)
cat > "$folder/s3.json" << 'END'
{"identities": [
  {"name": "tests", "actions": ["Admin", "Read", "List", "Write"],
   "credentials": [{"accessKey": "test-key-id", "secretKey": "test-secret-key"}]},
  {"name": "anonymous", "actions": ["Read:public", "List:public"]}
]}
END

# Each service also takes the port 10,000 above its own.
port=${BYTEFUSION_TEST_PORT:-18330}
weed server -dir "$folder" -ip 127.0.0.1 -master.port "$port" -volume.port $((port + 1)) \
  -filer.port $((port + 2)) -s3 -s3.port $((port + 3)) -s3.port.iceberg 0 -s3.config "$folder/s3.json" \
  -webdav -webdav.port $((port + 4)) -webdav.cacheDir "$folder" \
  -master.telemetry=false -master.volumeSizeLimitMB 256 -volume.max 200 > "$folder/log" 2>&1 &
server=$!
trap 'kill -9 "$server"; wait "$server" 2> /dev/null || true; rm -rf "$folder"' EXIT

export BYTEFUSION_TEST_S3=http://127.0.0.1:$((port + 3))
export BYTEFUSION_TEST_WEBDAV=http://127.0.0.1:$((port + 4))
put() {
  curl --silent --fail --output /dev/null --retry 60 --retry-delay 1 --retry-all-errors -X PUT "$@" ||
    { tail -n 40 "$folder/log" >&2; exit 1; }
}
for bucket in failures private public reports uploads; do
  put --aws-sigv4 aws:amz:us-east-1:s3 --user test-key-id:test-secret-key "$BYTEFUSION_TEST_S3/$bucket"
done
put --data ready "$BYTEFUSION_TEST_WEBDAV/ready"

"$@"
