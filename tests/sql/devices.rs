//! What the `device` setting promises.

use crate::{error, lines, query, session};

const EVERY_FUNCTION: &str = "
    SELECT name, entropy(payload), byte_histogram(payload), encoding_id(payload),
           encoding_id(payload, 'histogram'), encoding_name(payload), try_snappy_decode(payload),
           snappy_decode(CASE WHEN name = 'menu.txt' THEN payload END),
           encoding_confidence(payload), to_utf8(payload), try_to_utf8(payload),
           sketch_jaccard(sketch_dna(name, 3), sketch_dna(payload, 3)), sketch_compare(sketch_bytes(name), sketch_bytes(payload)),
           sketch_containment(sketch_bytes(name), sketch_bytes(payload)), sketch_ani(sketch_bytes(payload), sketch_bytes(payload)),
           (SELECT [sketch_dna_agg(payload), sketch_bytes_agg(payload), sketch_values_agg(name), sketch_merge_agg(sketch_bytes(name))] FROM 'sql/sample.parquet'),
           (SELECT sketch_delta_agg(name, sketch_bytes(payload)) FROM 'sql/sample.parquet'),
           byte_stats(payload), byte_score(payload), entropy_profile(payload, 100), bit_plane(payload, 0),
           find_signatures(payload, [x'00', x'3132']),
           (SELECT xor_solve_agg(value, CAST(10 + value % 7 AS VARCHAR), 1) FROM range(20)),
           snappy_error(payload), snappy_format(payload),
           sketch_registers(sketch_patch(sketch_bytes(name), sketch_delta(sketch_bytes(name), sketch_bytes(payload))['patch'])),
           (SELECT entropy_agg(payload) FROM 'sql/sample.parquet'),
           (SELECT byte_histogram_agg(payload) FROM 'sql/sample.parquet')
    FROM 'sql/sample.parquet' ORDER BY name";

#[tokio::test]
#[ignore = "needs a GPU"]
async fn gpu_runs_every_kernel_there_with_the_results_of_the_cpu() {
    let (cpu, gpu) = (session(), session());
    // A fused call's upload counts for its first function alone.
    query(&gpu, "SET bytefusion.fusion = false").await;
    query(&cpu, "SET bytefusion.device = cpu").await;
    query(&gpu, "SET bytefusion.device = gpu").await;
    assert_eq!(query(&gpu, EVERY_FUNCTION).await, query(&cpu, EVERY_FUNCTION).await);

    let totals = "SELECT device, count(*), min(bytes_to_device) > 0, min(bytes_from_device) > 0, sum(fallbacks)
                  FROM bytefusion_stats() GROUP BY device ORDER BY device DESC";
    // `to_utf8` and `try_to_utf8` detect on the GPU and decode on the CPU.
    assert_eq!(lines(&gpu, totals).await, ["gpu 33 true true 0", "cpu 2 false false 0"]);
    query(&gpu, "SET bytefusion.fusion = true").await;
    assert_eq!(query(&gpu, EVERY_FUNCTION).await, query(&cpu, EVERY_FUNCTION).await);
    let listed =
        "SELECT available, memory_bytes > 0 FROM bytefusion_devices() WHERE device = 'gpu' LIMIT 1";
    assert_eq!(lines(&gpu, listed).await, ["true true"]);
}

#[tokio::test]
async fn cpu_keeps_every_function_off_the_gpu() {
    let ctx = session();
    query(&ctx, "SET bytefusion.device = cpu").await;
    query(&ctx, EVERY_FUNCTION).await;
    let totals =
        "SELECT device, count(*), sum(bytes_to_device) FROM bytefusion_stats() GROUP BY device";
    assert_eq!(lines(&ctx, totals).await, ["cpu 33 0"]);
    let devices = "SELECT device, available, detail LIKE '%not loaded%' FROM bytefusion_devices()";
    assert_eq!(lines(&ctx, devices).await, ["cpu true false", "gpu false true"]);
}

/// No host has a GPU with this index, so this holds with and without a driver.
#[tokio::test]
async fn without_the_gpu_gpu_fails_with_the_reason_and_auto_answers() {
    let ctx = session();
    query(&ctx, "SET bytefusion.gpu_index = 1000").await;
    for call in ["entropy", "entropy_agg"] {
        let sql = format!("SELECT {call}(repeat('ab', 100000))");
        query(&ctx, "SET bytefusion.device = gpu").await;
        let message = error(&ctx, &sql).await;
        assert!(message.contains(&format!("{call}: cannot run on the GPU: ")), "{message}");
        assert!(message.contains("driver") || message.contains("gpu_index"), "{message}");

        query(&ctx, "SET bytefusion.device = auto").await;
        assert_eq!(lines(&ctx, &sql).await, ["1.0"]);
    }
}

#[tokio::test]
async fn a_prepared_aggregate_follows_the_setting() {
    let ctx = session();
    query(&ctx, "SET bytefusion.gpu_index = 1000").await;
    query(&ctx, "SET bytefusion.device = gpu").await;
    query(&ctx, "PREPARE p AS SELECT entropy_agg(CAST(value AS VARCHAR)) FROM range(2)").await;
    query(&ctx, "SET bytefusion.device = cpu").await;
    assert_eq!(lines(&ctx, "EXECUTE p").await, ["1.0"]);
}
