-- Finds pictures that are copies of a better one, even resized or compressed again, from their
-- perceptual hashes. Run this from the repository's root. The sample's hashes are made up.

-- Hashing tools write hexadecimal. Declaring the type keeps a hash of only digits from being read
-- as a number.
CREATE EXTERNAL TABLE listing (name VARCHAR, pixels BIGINT, pdq VARCHAR)
STORED AS CSV LOCATION 'sql/image_hashes.csv' OPTIONS ('format.has_header' 'true');

CREATE TABLE images AS SELECT name, pixels, decode(pdq, 'hex') AS hash FROM listing;

-- 31 of 256 bits is PDQ's usual threshold. Of the matches that are larger, or as large and earlier
-- by name, the original is the largest.
SELECT copy.name AS duplicate, better.name AS original, hamming(copy.hash, better.hash) AS bits
FROM images copy
JOIN images better
  ON hamming(copy.hash, better.hash) <= 31
 AND (better.pixels > copy.pixels OR better.pixels = copy.pixels AND better.name < copy.name)
QUALIFY row_number() OVER (PARTITION BY duplicate ORDER BY better.pixels DESC, original) = 1
ORDER BY duplicate;
