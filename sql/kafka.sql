-- A dump of a Kafka topic whose producers did not agree on compression.

-- This makes up the dump. For a real one, write instead:
--   CREATE VIEW dump AS SELECT "offset", value FROM 'dump/*.parquet';
CREATE TABLE dump AS
SELECT n AS "offset",
       CASE WHEN n = 500 THEN x'82534e4150505900000000010000000100000040c801'
            WHEN n = 700 THEN x'ff060000734e6150705901060000000000007b7d'
            WHEN n % 100 = 99 THEN NULL
            WHEN n % 4 = 0 THEN snappy_encode(json, 'xerial')
            WHEN n % 4 = 1 THEN snappy_encode(json, 'raw')
            WHEN n % 8 = 2 THEN snappy_encode(json, 'framed')
            ELSE CAST(json AS BYTEA)
       END AS value
FROM (SELECT value AS n, '{"order":' || value || ',"items":[' || repeat('"tea",', value % 40) || '"cup"]}' AS json
      FROM range(1000));

-- What is in it? A tombstone has no value.
SELECT CASE WHEN value IS NULL THEN 'tombstone' ELSE coalesce(snappy_format(value), 'other') END AS format,
       count(*) AS messages,
       sum(byte_length(value)) AS stored_bytes,
       sum(byte_length(try_snappy_decode(value))) AS decoded_bytes
FROM dump
GROUP BY 1
ORDER BY messages DESC, format;

-- Unwrap what is Snappy, and keep the rest as it is.
CREATE VIEW messages AS
SELECT "offset", value, coalesce(try_snappy_decode(value), value) AS body FROM dump;

-- What is still not text was damaged, and `snappy_error` says how.
SELECT "offset", snappy_error(value) AS reason
FROM messages
WHERE encoding_name(body) NOT IN ('ascii', 'utf-8')
ORDER BY "offset";

-- `snappy_decode` fails on a damaged value, and here sees only those that are Snappy.
SELECT "offset",
       CAST(CASE WHEN snappy_format(value) IS NULL THEN value ELSE snappy_decode(value) END AS VARCHAR) AS json
FROM dump
WHERE "offset" < 4
ORDER BY "offset";
