-- Cuts out the files that lie inside others, and unpacks archives, into target/carved/.
-- Run this from the repository's root.

-- A row for each file that is found. As a view, the content is shared by its rows and by their slices.
CREATE VIEW parts AS
SELECT regexp_replace(filename, '.*/', '') AS source, file['pos'] AS pos, file['type'] AS type,
       byte_slice(bytes, file['pos'], file['length']) AS part
FROM (SELECT filename, arrow_cast(content, 'BinaryView') AS bytes, unnest(find_files(content)) AS file
      FROM read_blob('sql/unknown'));

COPY (SELECT source || '/' || pos || '.' || regexp_replace(type, '.*[/.-]', ''), part FROM parts)
TO 'target/carved/' STORED AS BLOB;

-- A part that is no archive has no members.
COPY (SELECT source || '/' || pos || '/' || file['member'], file['content']
      FROM (SELECT source, pos, unnest(try_archive_members(part)) AS file FROM parts)
      WHERE file IS NOT NULL)
TO 'target/carved/' STORED AS BLOB;

SELECT filename, file_type(content, 'magic') AS type, size FROM read_blob('target/carved/**/*') ORDER BY filename;
