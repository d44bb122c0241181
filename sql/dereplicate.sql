-- Lists each genome with its representative. Run this from the repository's root.
-- `cargo run --example make_genomes` writes the genomes.

CREATE TABLE genomes AS
SELECT filename AS name, sum(byte_length(sequence)) AS bases, sketch_dna_agg(sequence) AS s
FROM read_fasta('sql/genomes')
GROUP BY filename;

-- From the longest down, a genome joins the first representative at 99% identity or more, or else
-- becomes one. A fragment scores 1 against its genome, so it joins too.
SELECT name, bases, first_value(name) OVER (PARTITION BY cluster ORDER BY bases DESC, name) AS representative
FROM (SELECT name, bases, cluster_ani(s, 0.99, 'greedy') OVER (ORDER BY bases DESC, name) AS cluster
      FROM genomes)
ORDER BY name;
