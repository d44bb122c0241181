//! Each allocation, copy and launch of each kind of query fails in turn.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytefusion::{Device, Settings};
use bytefusion_kernels::faults::{self, Fault};
use bytefusion_kernels::search::{Criterion, Method, Metric, Search, Threads, Threshold, Want};
use bytefusion_kernels::{Executor, Options};
use datafusion::arrow::array::UInt64Array;
use datafusion::prelude::SessionContext;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::columns::Random;
use crate::lines;
use crate::workload::{Workload, is_alone};

/// Its upload takes more slots than a worker has.
const LONGEST_ROW: usize = 2_200_000;

struct Warnings(AtomicUsize);

static WARNINGS: Warnings = Warnings(AtomicUsize::new(0));

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() == Level::Warn && metadata.target().starts_with("bytefusion")
    }

    fn log(&self, record: &Record) {
        self.0.fetch_add(self.enabled(record.metadata()).into(), Relaxed);
    }

    fn flush(&self) {}
}

async fn start(device: Device) -> (Workload, SessionContext) {
    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(LevelFilter::Warn);
    let workload = Workload::new(LONGEST_ROW).await;
    let ctx = workload.session(Settings::default().with_device(device)).await;
    (workload, ctx)
}

/// Loads all that stays for the life of the process, and has `auto` find it ready.
async fn warm_up(workload: &Workload, auto: &SessionContext) {
    let gpu = workload.session(Settings::default().with_device(Device::Gpu)).await;
    for ctx in [&gpu, auto, auto] {
        assert_eq!(workload.failures(ctx).await, []);
    }
}

async fn fallbacks(ctx: &SessionContext) -> u64 {
    let sql = "SELECT coalesce(sum(fallbacks), 0) FROM bytefusion_stats()";
    lines(ctx, sql).await[0].parse().unwrap()
}

/// Runs a query with a fault at each step, until it ends before the fault, and returns how many steps
/// it has. Each run starts with nothing to reuse. `check` gets the error and the count of fallbacks,
/// and the runs that it refuses are added to `wrong`.
async fn at_each_step(
    (workload, ctx): (&Workload, &SessionContext),
    index: usize,
    fault: Fault,
    check: impl Fn(Option<String>, u64) -> bool,
    wrong: &mut Vec<String>,
) -> usize {
    let (sql, _) = workload.queries[index];
    let mut steps = 0;
    loop {
        faults::empty_pool().unwrap();
        let before = fallbacks(ctx).await;
        faults::arm(fault, steps);
        let error = workload.run(ctx, index).await.err().map(|error| error.to_string());
        if !faults::disarm() {
            assert_eq!(error, None, "{sql}");
            return steps;
        }
        let fallbacks = fallbacks(ctx).await - before;
        let place =
            format!("{sql}: {fault:?} after {steps} steps: {error:?}, {fallbacks} fallbacks");
        assert_eq!(faults::held().lent_bytes, 0, "{place}");
        wrong.extend((!check(error, fallbacks)).then_some(place));
        steps += 1;
    }
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn gpu_gives_the_cause_of_each_fault_and_then_works_again() {
    if !is_alone("faults::gpu_gives_the_cause_of_each_fault_and_then_works_again") {
        return;
    }
    let (workload, ctx) = start(Device::Gpu).await;
    let names_the_cause = |error: Option<String>, fallbacks| {
        let has_both = |error: &str| {
            error.contains(": cannot run on the GPU: ") && error.contains("failed: out of memory")
        };
        fallbacks == 0 && error.as_deref().is_some_and(has_both)
    };
    // The first round also meets the loading of kernels and tables.
    let (mut held, mut wrong) = (Vec::new(), Vec::new());
    for fault in [Fault::Lasting, Fault::Passing] {
        let mut all = 0;
        for (index, (sql, _)) in workload.queries.iter().enumerate() {
            let steps =
                at_each_step((&workload, &ctx), index, fault, names_the_cause, &mut wrong).await;
            assert!(steps > 5, "{sql}");
            all += steps;
        }
        println!("{fault:?} faults at {all} steps");
        faults::empty_pool().unwrap();
        held.push(faults::held());
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!((held[1], held[1].pinned_bytes), (held[0], 0));
    assert_eq!(WARNINGS.0.load(Relaxed), 0);
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn auto_answers_after_each_fault_counts_it_and_warns_once() {
    if !is_alone("faults::auto_answers_after_each_fault_counts_it_and_warns_once") {
        return;
    }
    let (workload, ctx) = start(Device::Auto).await;
    warm_up(&workload, &ctx).await;
    faults::empty_pool().unwrap();
    let held = faults::held();

    let (mut on_cpu_alone, mut wrong) = (Vec::new(), Vec::new());
    for (index, (sql, _)) in workload.queries.iter().enumerate() {
        let once = |error: Option<_>, fallbacks| error.is_none() && fallbacks == 1;
        let steps = at_each_step((&workload, &ctx), index, Fault::Passing, once, &mut wrong).await;
        let counted = |error: Option<_>, fallbacks| error.is_none() && fallbacks > 0;
        at_each_step((&workload, &ctx), index, Fault::Lasting, counted, &mut wrong).await;
        println!("{steps} steps: {sql}");
        on_cpu_alone.extend((steps == 0).then_some(*sql));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    // It never tries the GPU on work that takes less time than its staging.
    let quick = ["sketch_registers", "sketch_compare", "sketch_merge_agg", "sketch_delta_agg"];
    on_cpu_alone.retain(|sql| quick.iter().all(|name| !sql.contains(name)));
    assert_eq!(on_cpu_alone, [""; 0]);

    faults::empty_pool().unwrap();
    assert_eq!(faults::held(), held);
    assert_eq!(WARNINGS.0.load(Relaxed), 1);
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn a_poisoned_context_leaves_the_process_on_the_cpu() {
    if !is_alone("faults::a_poisoned_context_leaves_the_process_on_the_cpu") {
        return;
    }
    let (workload, auto) = start(Device::Auto).await;
    warm_up(&workload, &auto).await;
    faults::arm(Fault::Poisoning, 2);
    assert_eq!(workload.failures(&auto).await, []);
    assert!(faults::disarm());
    assert_eq!((fallbacks(&auto).await, WARNINGS.0.load(Relaxed)), (1, 1));
    assert_eq!(faults::held().lent_bytes, 0);

    let gpu = workload.session(Settings::default().with_device(Device::Gpu)).await;
    let error = workload.run(&gpu, 0).await.unwrap_err().to_string();
    assert!(
        error.contains("it was lost when") && error.contains("illegal memory access"),
        "{error}"
    );
    let listed = "SELECT available, detail LIKE '%lost%' FROM bytefusion_devices() WHERE device = 'gpu' LIMIT 1";
    assert_eq!(lines(&auto, listed).await, ["false true"]);
}

/// The workload's tables are too small for an index, or to be kept on the GPU.
#[test]
#[ignore = "needs a GPU"]
fn a_search_outlives_each_fault_and_gives_back_what_it_kept() {
    if !is_alone("faults::a_search_outlives_each_fault_and_gives_back_what_it_kept") {
        return;
    }
    let random = &mut Random(1);
    let held =
        UInt64Array::from_iter_values((0..40_000).map(|_| random.next() & 0x0f0f_0f0f_0f0f_0f0f));
    let queries = held.slice(0, 5000);
    for method in [Method::Index(0), Method::Screening] {
        let run = |device| {
            let criterion =
                Criterion { metric: Metric::Hamming, threshold: Threshold::AtMost(2.0), method };
            let rows = (0..held.len()).map(|row| (0, row));
            let search = Search::new(criterion, &[&held], rows, &(Arc::new(Threads(1)) as _))?;
            let (mut options, mut pairs) = (Options::default(), Vec::new());
            options.device = device;
            let (mut executor, mut ranges) =
                (Executor::new(options), vec![0..40_000; queries.len()]);
            while !ranges.iter().all(Range::is_empty) {
                let found = search.find(&mut executor, &queries, &mut ranges, Want::All)?;
                pairs.extend(found.map(|pair| (pair.query, pair.row)));
            }
            pairs.sort_unstable();
            Ok::<_, bytefusion_kernels::Error>(pairs)
        };
        let wanted = run(Device::Cpu).unwrap();
        assert!(run(Device::Gpu).unwrap() == wanted);
        for fault in [Fault::Passing, Fault::Lasting] {
            let has_struck = |&steps: &usize| {
                faults::empty_pool().unwrap();
                faults::arm(fault, steps);
                let (outcome, has_struck) = (run(Device::Gpu), faults::disarm());
                assert_eq!(outcome.is_err(), has_struck, "{method:?} {fault:?} {steps}");
                faults::arm(fault, steps);
                assert!(run(Device::Auto).unwrap() == wanted, "{method:?} {fault:?} {steps}");
                faults::disarm();
                assert_eq!(faults::held().lent_bytes, 0);
                has_struck
            };
            assert!((0..).take_while(has_struck).count() > 10);
        }
    }
    faults::empty_pool().unwrap();
    assert_eq!(faults::held().device_bytes, 0);
}
