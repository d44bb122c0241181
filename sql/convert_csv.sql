-- Converts a folder of CSV files in any encodings to UTF-8, in target/utf8/.
-- Run this from the repository's root.

CREATE VIEW files AS
SELECT regexp_replace(filename, '^sql/legacy/', '') AS name, encoding_name(content) AS encoding,
       encoding_confidence(content) AS confidence, try_to_utf8(content) AS text
FROM read_blob('sql/legacy/**/*.csv');

COPY (SELECT name, text FROM files WHERE text IS NOT NULL AND confidence >= 0.95)
TO 'target/utf8/' STORED AS BLOB;

-- For a file that was left out, name its encoding: try_to_utf8(content, 'cp1250').
SELECT name, encoding, text IS NOT NULL AND confidence >= 0.95 AS converted FROM files ORDER BY name;

SELECT * FROM 'target/utf8/*.csv' ORDER BY id;
