//! Long calls and the tokio runtime that they are made on.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::FutureExt;
use tokio::runtime::Builder;
use tokio::task::{LocalSet, yield_now};

use crate::columns::{Random, binary};
use crate::{lines, session_with};

const LONG_CALLS: [&str; 3] = [
    "SELECT sketch_cardinality(sketch_bytes(b)) > 0 FROM t",
    "SELECT entropy(b) > 0 FROM t",
    "SELECT entropy_agg(b) > 0 FROM t",
];

fn with_a_large_value() -> SessionContext {
    let ctx = session_with(SessionConfig::new().with_target_partitions(1));
    let value: ArrayRef = Arc::new(binary([Random(1).bytes(1 << 10).repeat(1 << 14)]));
    ctx.register_batch("t", RecordBatch::try_from_iter([("b", value)]).unwrap()).unwrap();
    ctx
}

/// The query ends in one poll, so another task can only run during its call.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_only_worker_serves_other_tasks_during_a_long_call() {
    static TICKS: AtomicUsize = AtomicUsize::new(0);
    tokio::spawn(async {
        loop {
            TICKS.fetch_add(1, SeqCst);
            yield_now().await;
        }
    });
    for sql in LONG_CALLS {
        let ctx = with_a_large_value();
        // The system may be slow to start the thread that takes over.
        let mut tries = 0;
        loop {
            let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
            let rows = collect(plan, ctx.task_ctx());
            let ticks = tokio::spawn(async {
                let before = TICKS.load(SeqCst);
                rows.now_or_never().unwrap().unwrap();
                TICKS.load(SeqCst) - before
            });
            if ticks.await.unwrap() > 0 {
                break;
            }
            tries += 1;
            assert!(tries < 100, "{sql}");
        }
    }
}

#[test]
fn long_calls_work_where_a_thread_cannot_be_handed_over() {
    let ctx = with_a_large_value();
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = builder.build().unwrap();
        for sql in LONG_CALLS {
            assert_eq!(runtime.block_on(lines(&ctx, sql)), ["true"]);
            assert_eq!(LocalSet::new().block_on(&runtime, lines(&ctx, sql)), ["true"]);
        }
    }
}
