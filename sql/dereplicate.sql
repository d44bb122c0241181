-- Keeps one genome of each set of near copies. Run this from the repository's root.
-- `cargo run --release --example make_genomes` writes the genomes.

CREATE TABLE genomes AS
SELECT filename AS name, sum(byte_length(sequence)) AS bases, sketch_dna_agg(sequence) AS s
FROM read_fasta('sql/genomes')
GROUP BY filename;

-- A genome is redundant if one at 99% identity or more is longer, or as long and first by name.
-- A fragment scores 1 against its genome, so it goes too. In a chain of near copies, a dropped
-- genome's nearest may be dropped as well.
SELECT name, bases
FROM genomes g
WHERE NOT EXISTS (
    SELECT 1 FROM genomes better
    WHERE sketch_ani(g.s, better.s) >= 0.99
      AND (better.bases > g.bases OR better.bases = g.bases AND better.name < g.name))
ORDER BY name;
