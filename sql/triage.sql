-- What is in a column of unknown payloads? Run this from the repository's root.
-- `cargo run --example make_sample` writes the sample.

-- Unwrap what is Snappy, and keep the rest as it is.
CREATE TABLE bodies AS
SELECT name, payload, decoded IS NOT NULL AS snappy, coalesce(decoded, payload) AS body
FROM (SELECT name, payload, try_snappy_decode(payload) AS decoded FROM 'sql/sample.parquet');

-- How each is stored, how random it is, and how its text is encoded.
SELECT name,
       snappy,
       byte_length(body) AS bytes,
       round(entropy(body), 2) AS entropy,
       encoding_name(encoding_id(body)) AS encoding
FROM bodies
ORDER BY name;

-- What compression saved. `snappy_decode` fails on bad data, so CASE guards it.
SELECT sum(byte_length(payload)) AS stored_bytes,
       sum(byte_length(CASE WHEN snappy THEN snappy_decode(payload) ELSE payload END)) AS plain_bytes,
       round(entropy_agg(payload), 2) AS stored_entropy
FROM bodies;

-- Near copies: pairs whose sketches differ in less than a quarter of their 256 buckets. A value
-- with hardly any distinct content leaves most buckets empty, so those are left out.
WITH sketches AS (SELECT name, sketch_bytes(body) AS s FROM bodies WHERE entropy(body) > 1),
     pairs AS (SELECT a.name AS base, b.name AS copy, sketch_delta(a.s, b.s) AS delta
               FROM sketches a JOIN sketches b ON a.name < b.name)
SELECT base, copy, delta['changed'] AS changed_buckets, byte_length(delta['patch']) AS patch_bytes
FROM pairs
WHERE delta['changed'] < 64
ORDER BY base;

-- Where the work ran. BYTEFUSION_DEVICE=gpu sends even this small sample to the GPU.
SELECT device, string_agg(function, ', ' ORDER BY function) AS functions, sum(fallbacks) AS fallbacks
FROM bytefusion_stats()
GROUP BY device
ORDER BY device;
