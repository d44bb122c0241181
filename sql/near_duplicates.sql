-- Finds files that are mostly the same, whatever they hold. Run this from the repository's root.

-- For a folder, write instead: SELECT filename AS name, content FROM read_blob('folder')
CREATE VIEW files AS
SELECT name, coalesce(try_snappy_decode(payload), payload) AS content FROM 'sql/sample.parquet';

-- Only the sketches are kept, 2 KiB for each file. One with hardly any distinct content, such as
-- padding, would match every other such file.
CREATE TABLE sketches AS
SELECT * FROM (SELECT name, sketch_bytes(content, 8, 1024) AS s FROM files)
WHERE sketch_cardinality(s) >= 50;

SELECT a.name AS file,
       b.name AS copy,
       round(sketch_jaccard(a.s, b.s), 2) AS jaccard,
       round(sketch_containment(a.s, b.s), 2) AS file_in_copy
FROM sketches a
JOIN sketches b ON sketch_jaccard(a.s, b.s) >= 0.8 AND a.name < b.name
ORDER BY file, copy;
