-- Cuts the files that are embedded in others out into a Parquet table.
-- Run this from the repository's root.

-- A row for each signature. As a view, the content is shared by its rows and by their slices.
CREATE VIEW hits AS
SELECT filename, bytes, hit['pos'] AS pos, hit['name'] AS type
FROM (SELECT filename, arrow_cast(content, 'BinaryView') AS bytes, unnest(find_signatures(content)) AS hit
      FROM read_blob('sql/unknown'));

-- A PNG ends with its IEND chunk. For the others, take all up to the next signature.
CREATE VIEW parts AS
SELECT filename, pos, type,
       byte_slice(bytes, pos, coalesce(
           CASE WHEN type = 'image/png' THEN byte_find(byte_slice(bytes, pos), 'IEND') + 8 END,
           lead(pos) OVER (PARTITION BY filename ORDER BY pos) - pos,
           byte_length(bytes))) AS part
FROM hits;

COPY (SELECT * FROM parts WHERE pos > 0) TO 'target/carved/parts.parquet';

SELECT filename, pos, file_type(part) AS type, byte_length(part) AS bytes
FROM 'target/carved/parts.parquet'
ORDER BY filename, pos;
