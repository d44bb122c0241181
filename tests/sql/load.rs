//! Little memory, many queries at once, queries that are dropped, and a long life.

use std::sync::Arc;
use std::time::Duration;

use bytefusion::{Device, Settings};
use tokio::task::JoinSet;

use crate::workload::Workload;
use crate::{error, lines, query, session};

fn settings() -> Settings {
    Settings::from_env().unwrap()
}

#[tokio::test]
async fn a_tiny_device_memory_changes_no_answer() {
    let workload = Workload::new(20_000).await;
    let ctx = workload.session(settings().with_device_memory(1 << 20)).await;
    assert_eq!(workload.failures(&ctx).await, []);
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn a_value_larger_than_device_memory_is_named_by_gpu_and_answered_by_auto() {
    let workload = Workload::new(3 << 20).await;
    let small = Settings::default().with_device_memory(2 << 20);
    let (gpu, auto) = (
        workload.session(small.clone().with_device(Device::Gpu)).await,
        workload.session(small).await,
    );
    assert_eq!(workload.failures(&auto).await, []);

    let (failed, errors): (Vec<_>, Vec<_>) = workload.failures(&gpu).await.into_iter().unzip();
    let reads_the_value = |sql: &&str| {
        !sql.contains("id <> 100")
            && ["(b)", "(b,", "(z)", "(f)", "(c)"].iter().any(|call| sql.contains(call))
    };
    let readers: Vec<_> =
        workload.queries.iter().map(|query| query.0).filter(reads_the_value).collect();
    assert_eq!(failed, readers, "{errors:#?}");
    assert!(errors.iter().all(|error| error.contains("device_memory is 2097152")), "{errors:#?}");
}

/// Results whose size does not divide a staging slot, and that fill several.
#[tokio::test]
async fn large_batches_of_results_arrive_whole() {
    let queries = [
        "SELECT sum(byte_stats(b)['distinct_bytes']), sum(sketch_compare(s, s)['equal'])
         FROM (SELECT b, sketch_bytes(b, 1, 4) AS s FROM (SELECT CAST(value AS VARCHAR) AS b FROM range(100003)))",
        "SELECT count(*), sum(a.value * b.value) FROM range(2503) a JOIN range(2509) b ON hamming(a.value, b.value) < 7",
    ];
    let (ctx, cpu) = (session(), session());
    query(&ctx, "SET datafusion.execution.batch_size = 200000").await;
    query(&ctx, "SET datafusion.execution.target_partitions = 1").await;
    query(&cpu, "SET bytefusion.device = cpu").await;
    for sql in queries {
        assert_eq!(lines(&ctx, sql).await, lines(&cpu, sql).await);
    }
    query(&ctx, "SET bytefusion.max_output_bytes = '1m'").await;
    let message =
        error(&ctx, "SELECT byte_histogram(CAST(value AS VARCHAR)) FROM range(100003)").await;
    assert!(message.contains("max_output_bytes is 1048576"), "{message}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 16)]
async fn sixty_four_queries_of_several_sessions_run_at_once() {
    let workload = Arc::new(Workload::new(1 << 20).await);
    let mut queries = JoinSet::new();
    let auto = settings().with_device(Device::Auto);
    for settings in
        [settings(), settings().with_device_memory(32 << 20), auto, settings().with_fusion(false)]
    {
        let ctx = workload.session(settings).await;
        for _ in 0..16 {
            let (workload, ctx, index) = (Arc::clone(&workload), ctx.clone(), queries.len());
            queries.spawn(async move { workload.run(&ctx, index).await.is_ok() });
        }
    }
    assert_eq!(queries.join_all().await, [true; 64]);
}

/// Starts each query a few times, and drops it a little later each time.
async fn drop_queries(workload: &Arc<Workload>, settings: Settings) {
    let ctx = workload.session(settings).await;
    for index in 0..4 * workload.queries.len() {
        let (own, ctx) = (Arc::clone(workload), ctx.clone());
        let task = tokio::spawn(async move { own.run(&ctx, index).await.unwrap() });
        tokio::time::sleep(Duration::from_millis((index / workload.queries.len()) as u64)).await;
        task.abort();
        assert!(!task.await.is_err_and(|error| error.is_panic()));
    }
    assert_eq!(workload.failures(&ctx).await, []);
}

/// The queries after them would wait for any memory that was not given back.
#[tokio::test(flavor = "multi_thread")]
async fn dropped_queries_leave_nothing_behind() {
    let workload = Arc::new(Workload::new(1 << 20).await);
    drop_queries(&workload, settings().with_device_memory(16 << 20)).await;
}

#[cfg(feature = "faults")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a GPU"]
async fn memory_stays_flat_over_a_thousand_queries() {
    use bytefusion_kernels::faults::held;

    if !crate::workload::is_alone("load::memory_stays_flat_over_a_thousand_queries") {
        return;
    }
    let resident_kib = || -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let (workload, gpu) =
        (Arc::new(Workload::new(1 << 20).await), settings().with_device(Device::Gpu));
    let (ctx, mut marks) = (workload.session(gpu.clone()).await, Vec::new());
    drop_queries(&workload, gpu).await;
    for queries in [250, 1000] {
        for index in 0..queries {
            workload.run(&ctx, index).await.unwrap();
        }
        marks.push((held(), resident_kib()));
    }
    let [(before, host_before), (after, host_after)] = marks[..] else { unreachable!() };
    println!("{marks:?}");
    assert_eq!((after.pinned_bytes, after.lent_bytes), (before.pinned_bytes, 0));
    assert!(after.device_bytes <= before.device_bytes + (8 << 20));
    assert!(host_after < host_before + (16 << 10));
}
