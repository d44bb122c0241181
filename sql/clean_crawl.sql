-- Cleans a crawl: decompresses each response, converts it to UTF-8, drops junk, and keeps the longest
-- page of each set of near copies. Run this from the repository's root; the result is
-- target/clean_crawl.parquet.

-- Put your own table here, such as 'crawl/*.parquet'. `coding` is the Content-Encoding header.
CREATE VIEW responses AS
SELECT column1 AS url, column2 AS coding, compress(column3, column2) AS body
FROM (VALUES
    ('a.example/tea', 'gzip', CAST('Green tea wants water well below the boil, and two minutes in the pot. Black tea takes it boiling, and twice as long.' AS BYTEA)),
    ('b.example/tea', 'br', CAST('GREEN TEA wants water well below the boil -- and two minutes in the pot! Black tea takes it boiling and twice as long. (Copied)' AS BYTEA)),
    ('c.example/thanks', 'zstd', x'f3d0c1d3c9c2cf20dac120dac1cbc1da2c20cdd920cfd4d0d2c1d7c9cd20c5c7cf20dac1d7d4d2c120d5d4d2cfcd20d0cfded4cfca'),
    ('d.example/thanks', 'identity', CAST('Спасибо за заказ, мы отправим его завтра утром почтой.' AS BYTEA)),
    ('e.example/empty', 'gzip', CAST('Not found' AS BYTEA)),
    ('f.example/logo', 'identity', x'89504e470d0a1a0a0000000d49484452'))
UNION ALL
SELECT 'g.example/cut', 'gzip', x'1f8b0800';

-- Damaged and binary bodies are NULL here.
CREATE VIEW pages AS
SELECT url, try_to_utf8(try_decompress(body, coding)) AS text FROM responses;

-- Only the sketches are held in memory, about half a kilobyte for each page. One of a few words, or of
-- the same few over and over, is junk.
CREATE TABLE kept AS
SELECT url
FROM (SELECT url, byte_length(text) AS size, sketch_text(text) AS s FROM pages)
WHERE sketch_cardinality(s) >= 4
QUALIFY cluster_jaccard(s, 0.8) OVER (ORDER BY size DESC, url) = row_number() OVER (ORDER BY size DESC, url);

-- A second pass writes the text of those that are kept.
COPY (SELECT url, text FROM kept JOIN pages USING (url)) TO 'target/clean_crawl.parquet';

SELECT url, left(text, 24) AS start FROM 'target/clean_crawl.parquet' ORDER BY url;
