-- Stores a family of sketches as a few bases, and a small patch for each near copy of one.
-- Run this from the repository's root; the table lands in target/patches/.

CREATE TABLE genomes AS
SELECT filename AS name, sketch_dna_agg(sequence) AS s FROM read_fasta('sql/genomes') GROUP BY filename;

CREATE TABLE family AS
SELECT member['id'] AS name, member['base_id'] AS base
FROM (SELECT unnest(members) AS member FROM (SELECT sketch_delta_agg(name, s) AS members FROM genomes));

-- A base is stored whole.
COPY (SELECT f.name, f.base, coalesce(sketch_delta(b.s, g.s)['patch'], g.s) AS stored
      FROM family f
      JOIN genomes g ON g.name = f.name
      LEFT JOIN genomes b ON b.name = f.base)
TO 'target/patches/family.parquet';

-- A base has no base to be patched from, so its row gives NULL there and keeps what is stored.
CREATE VIEW restored AS
SELECT own.name, own.base, own.stored, coalesce(sketch_patch(base.stored, own.stored), own.stored) AS s
FROM 'target/patches/family.parquet' own
LEFT JOIN 'target/patches/family.parquet' base ON base.name = own.base;

SELECT r.name, r.base, byte_length(r.stored) AS stored_bytes, r.s = g.s AS is_restored
FROM restored r JOIN genomes g ON g.name = r.name
ORDER BY r.name;
