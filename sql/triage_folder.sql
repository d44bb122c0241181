-- Which files in a folder are packed, encrypted or mixed, and what is in them?
-- Run this from the repository's root. `cargo run --example make_unknown` writes the folder.

CREATE VIEW files AS SELECT filename, size, content FROM read_blob('sql/unknown');

-- Entropy alone cannot tell compression from encryption. Random bytes have a chi-square below 350
-- in all but one case in 10,000, and most compressors leave a larger one.
-- The profile has a block for each sixteenth of the file, as high as its entropy.
SELECT filename,
       type,
       round(stats['entropy'], 2) AS entropy,
       round(stats['chi_square']) AS chi_square,
       CASE WHEN stats['control_ratio'] = 0 AND stats['utf8_validity'] = 1 THEN 'text'
            WHEN stats['entropy'] < 7.5 THEN 'other'
            WHEN stats['chi_square'] < 350 AND type = 'application/octet-stream' THEN 'encrypted?'
            ELSE 'packed'
       END AS verdict,
       translate(array_to_string(CAST(profile AS INT[]), ''), '012345678', '▁▂▃▄▅▆▇██') AS profile
FROM (SELECT filename, file_type(content, 'magic') AS type, byte_stats(content) AS stats,
             entropy_profile(content, greatest((size + 15) / 16, 1)) AS profile
      FROM files)
ORDER BY filename;

-- Is text hidden in one bit of each byte? A view shares the file's bytes among its eight rows.
SELECT filename, bit, round(byte_score(plane), 2) AS score, trim(to_utf8(plane)) AS text
FROM (SELECT filename, bit, bit_plane(bytes, bit) AS plane
      FROM (SELECT filename, arrow_cast(content, 'BinaryView') AS bytes, unnest(range(8)) AS bit FROM files))
ORDER BY byte_score(plane) DESC
LIMIT 1;

-- Which files hold others?
SELECT filename, file['pos'] AS pos, file['length'] AS length, file['type'] AS type
FROM (SELECT filename, size, unnest(find_files(content)) AS file FROM files)
WHERE file['length'] < size
ORDER BY filename, pos;

-- What is in an archive, and which of its strings are addresses?
SELECT member, type, string['pos'] AS pos, regexp_match(string['text'], 'https?://[^" ]+')[1] AS url
FROM (SELECT member, file_type(content, 'magic') AS type, unnest(find_strings(content, 12)) AS string
      FROM read_archive('sql/unknown/6.bin'))
WHERE string['text'] LIKE '%http%://%'
ORDER BY member, pos;

SELECT to_utf8(content)->'update'->>'every' AS every
FROM read_archive('sql/unknown/6.bin')
WHERE member LIKE '%.json';
