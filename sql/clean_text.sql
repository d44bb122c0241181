-- Turns payloads of mixed encodings into a Parquet file of UTF-8 text, and a quarantine file with
-- the rest. Run this from the repository's root; both files land in target/clean_text/.

-- Put your own table here. `declared` is the encoding that the sender named, if any.
CREATE VIEW payloads AS
SELECT name, coalesce(try_snappy_decode(payload), payload) AS body, NULL AS declared
FROM 'sql/sample.parquet'
UNION ALL
SELECT column1, column2, column3 FROM (VALUES
    ('order-cz', x'44ec6b756a656d65207a612056619a69206f626a65646ee1766b75', NULL),
    ('order-jp', x'82b2928d95b682a082e882aa82c682a482b282b482a282dc82b7', NULL),
    ('order-ru', x'f3d0c1d3c9c2cf20dac120dac1cbc1da', NULL),
    ('initial-gr', x'd92e', 'cp1253'),
    ('initial', x'd92e', NULL),
    ('mislabelled', x'636166e9206372e86d65', 'utf-8'),
    ('unheard-of', x'2b414f6b2d', 'utf-7'),
    ('missing', NULL, NULL));

-- A declared encoding is believed, and a detected one has to be convincing. Only an unknown
-- encoding makes NULL of no bytes.
CREATE TABLE judged AS
SELECT *, CASE WHEN body IS NULL THEN 'missing'
               WHEN encoding <> 'binary' AND try_to_utf8('', encoding) IS NULL THEN 'unknown encoding'
               WHEN encoding = 'binary' THEN 'not text'
               WHEN text IS NULL THEN 'invalid ' || encoding
               WHEN confidence < 0.95 THEN 'uncertain encoding'
          END AS problem
FROM (SELECT *, try_to_utf8(body, encoding) AS text
      FROM (SELECT name, body,
                   coalesce(declared, encoding_name(body)) AS encoding,
                   CASE WHEN declared IS NULL THEN encoding_confidence(body) END AS confidence
            FROM payloads));

COPY (SELECT name, encoding, text FROM judged WHERE problem IS NULL)
TO 'target/clean_text/clean.parquet';

-- The bytes are kept as they are, so nothing is lost.
COPY (SELECT name, problem, encoding, confidence, body FROM judged WHERE problem IS NOT NULL)
TO 'target/clean_text/quarantine.parquet';

SELECT name, encoding, left(text, 16) AS start FROM 'target/clean_text/clean.parquet' ORDER BY name;

SELECT problem, string_agg(name, ' ' ORDER BY name) AS names
FROM 'target/clean_text/quarantine.parquet'
GROUP BY problem
ORDER BY problem;
