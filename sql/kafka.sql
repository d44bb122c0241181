-- A dump of a Kafka topic whose producers did not agree on compression, or on a schema registry.

-- This makes up the dump. For a real one, write instead:
--   CREATE VIEW dump AS SELECT "offset", value FROM 'dump/*.parquet';
CREATE TABLE dump AS
SELECT n AS "offset",
       CASE WHEN n % 100 = 99 THEN NULL
            WHEN n IN (500, 501, 502, 503) THEN byte_slice(packed, 0, 30)
            ELSE packed
       END AS value
FROM (SELECT n, CASE n % 5 WHEN 0 THEN compress(message, 'gzip')
                           WHEN 1 THEN compress(message, 'zstd')
                           WHEN 2 THEN compress(message, 'lz4')
                           WHEN 3 THEN snappy_encode(message, 'xerial')
                           ELSE message
                END AS packed
      FROM (SELECT value AS n,
                   CAST(CASE WHEN value % 2 = 0 THEN repeat(chr(0), 4) || chr(7) ELSE '' END
                        || '{"order":' || value || ',"items":[' || repeat('"tea",', value % 40) || '"cup"]}'
                        AS BYTEA) AS message
            FROM range(1000)));

-- Unwrap what is compressed, and keep what is in no known format. A tombstone has no value.
CREATE VIEW messages AS
SELECT "offset", value, reason, CASE WHEN reason IS NULL THEN coalesce(body, value) END AS body
FROM (SELECT "offset", value, try_decompress(value) AS body,
             CASE WHEN decompress_error(value) NOT LIKE 'unknown_format%' THEN decompress_error(value) END AS reason
      FROM dump);

-- What is in it? Confluent's registry puts a zero byte and a schema's number before a message.
SELECT CASE WHEN value IS NULL THEN 'tombstone'
            WHEN reason IS NOT NULL THEN 'damaged'
            ELSE coalesce(compression_format(value), 'none')
       END AS format,
       count(*) AS messages,
       count(*) FILTER (WHERE byte_slice(body, 0, 1) = x'00') AS with_schema
FROM messages
GROUP BY 1
ORDER BY format;

SELECT "offset", split_part(reason, ':', 1) AS damage FROM messages WHERE reason IS NOT NULL ORDER BY "offset";

SELECT "offset", to_utf8(byte_slice(body, CASE WHEN byte_slice(body, 0, 1) = x'00' THEN 5 ELSE 0 END)) AS json
FROM messages
WHERE "offset" < 2
ORDER BY "offset";
