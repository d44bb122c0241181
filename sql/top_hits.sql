-- Stores the sketches of reference genomes, then finds the best hits of new ones among them.
-- Run this from the repository's root; the table lands in target/top_hits/.

COPY (SELECT filename AS name, sketch_dna_agg(sequence) AS s
      FROM read_fasta('sql/genomes/{*-1,*-2,gamma}.fa')
      GROUP BY filename)
TO 'target/top_hits/references.parquet';

CREATE TABLE queries AS
SELECT filename AS name, sketch_dna_agg(sequence) AS s
FROM read_fasta('sql/genomes/*-{3,fragment,cousin}.fa')
GROUP BY filename;

-- The left join keeps a query without a hit. A low completeness shows that it is only a fragment.
SELECT q.name AS query,
       r.name AS hit,
       round(sketch_ani(q.s, r.s), 4) AS ani,
       round(sketch_compare(q.s, r.s)['completeness_ab'], 2) AS completeness
FROM queries q
LEFT JOIN 'target/top_hits/references.parquet' r ON sketch_ani(q.s, r.s) >= 0.95
QUALIFY row_number() OVER (PARTITION BY q.name ORDER BY ani DESC, r.name) <= 2
ORDER BY query, ani DESC, hit;
