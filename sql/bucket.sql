-- Triage every file in one bucket, and write the findings to another as partitioned Parquet.
-- Put in your own buckets. Credentials come from the environment, such as AWS_PROFILE, or
-- AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. The job also runs on a cluster.

-- Each file is fetched once. If any part fails, nothing is written. Each run adds files of new names.
COPY (
    SELECT filename,
           size,
           last_modified,
           file_type(content) AS type,
           entropy(content) AS entropy,
           sketch_bytes(content) AS sketch,
           CASE WHEN entropy(content) > 7.9 THEN 'packed'
                WHEN encoding_name(content) <> 'binary' THEN 'text'
                ELSE 'other' END AS kind
    FROM read_blob('s3://uploads/')
) TO 's3://reports/triage/' STORED AS PARQUET PARTITIONED BY (kind);

SELECT kind, count(*) AS files, sum(size) AS bytes
FROM 's3://reports/triage/'
GROUP BY kind
ORDER BY kind;
