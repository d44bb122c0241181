//! The Rust API, as an app uses it.

use std::sync::Arc;

use bytefusion::functions::*;
use bytefusion::{Device, Settings, WithBytefusion};
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::Volatility;
use datafusion::prelude::*;

use crate::{cells, error, lines, query, session};

#[tokio::test]
async fn with_bytefusion_keeps_what_the_app_set_up() {
    let same = create_udf(
        "same",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Immutable,
        Arc::new(|args| Ok(args[0].clone())),
    );
    let state = SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_batch_size(77).with_information_schema(true))
        .with_scalar_functions(vec![Arc::new(same)])
        .with_default_features()
        .with_bytefusion(
            Settings::from_env().unwrap().with_max_output_bytes(5 << 20).with_skip_unreadable(true),
        )
        .build();
    let ctx = SessionContext::from(state);
    assert_eq!(
        lines(&ctx, "SELECT entropy(upper(same('ab'))), count(*) FROM range(2)").await,
        ["1.0 2"]
    );
    assert_eq!(ctx.copied_config().batch_size(), 77);

    bytefusion::register_all(&ctx).unwrap();
    assert_eq!(
        lines(&ctx, "SHOW bytefusion.max_output_bytes").await,
        ["bytefusion.max_output_bytes 5m"]
    );
}

#[tokio::test]
async fn adding_the_rule_keeps_the_session_and_happens_once() {
    // The built-in function lives on under its alias `length`. Which of the two a rebuilt state
    // registers last is a matter of chance.
    for _ in 0..8 {
        let ctx = SessionContext::new();
        let same = Arc::new(|args: &[_]| Ok(Clone::clone(&args[0])));
        ctx.register_udf(create_udf(
            "character_length",
            vec![DataType::Utf8],
            DataType::Utf8,
            Volatility::Immutable,
            same,
        ));
        query(&ctx, "CREATE TABLE kept AS SELECT 'abc' AS s").await;
        let (id, rules) =
            (ctx.state().session_id().to_owned(), ctx.state().physical_optimizers().len());

        bytefusion::register_all(&ctx).unwrap();
        bytefusion::register_all(&ctx).unwrap();
        assert_eq!(lines(&ctx, "SELECT character_length(s), length(s) FROM kept").await, ["abc 3"]);
        assert_eq!(ctx.state().session_id(), id);
        let again = SessionStateBuilder::new_from_existing(ctx.state())
            .with_bytefusion(Settings::default());
        assert_eq!(again.build().physical_optimizers().len(), rules + 4);
    }
}

#[tokio::test]
async fn an_app_can_leave_out_the_readers() {
    let ctx = session();
    query(&ctx, "SELECT size FROM read_blob('README.md')").await;
    bytefusion::register(&ctx, Settings::default().without_readers()).unwrap();
    let with_readers = SessionStateBuilder::new().with_bytefusion(Settings::default()).build();
    let builders =
        [SessionStateBuilder::new(), SessionStateBuilder::new_from_existing(with_readers)];
    let built =
        builders.map(|builder| builder.with_bytefusion(Settings::default().without_readers()));
    for ctx in built.map(|builder| SessionContext::from(builder.build())).into_iter().chain([ctx]) {
        let message = error(&ctx, "SELECT size FROM read_blob('README.md')").await;
        assert!(message.contains("table function 'read_blob' not found"), "{message}");
        assert!(error(&ctx, "SET bytefusion.readers = true").await.contains("unknown setting"));
    }
}

#[tokio::test]
async fn an_app_without_the_readers_keeps_its_own_of_that_name() {
    let (ctx, settings) = (SessionContext::new(), Settings::default().without_readers());
    ctx.register_udtf("read_blob", Arc::clone(ctx.table_function("range").unwrap().function()));
    let built =
        SessionStateBuilder::new_from_existing(ctx.state()).with_bytefusion(settings.clone());
    bytefusion::register(&ctx, settings).unwrap();
    for ctx in [ctx, built.build().into()] {
        assert_eq!(lines(&ctx, "SELECT * FROM read_blob(2)").await, ["0", "1"]);
    }
}

#[tokio::test]
async fn sessions_keep_their_own_settings_and_totals() {
    let settings = Settings::default().with_device(Device::Cpu);
    let [first, second] = [(); 2].map(|()| {
        SessionContext::from(SessionStateBuilder::new().with_bytefusion(settings.clone()).build())
    });
    query(&first, "SET bytefusion.max_output_bytes = 1").await;
    query(&second, "SELECT byte_histogram('a')").await;
    assert!(lines(&first, "SELECT function FROM bytefusion_stats()").await.is_empty());
    assert_eq!(lines(&second, "SELECT function FROM bytefusion_stats()").await, ["byte_histogram"]);
}

#[tokio::test]
async fn builders_work_without_registration() {
    let table = || {
        SessionContext::new()
            .read_empty()
            .unwrap()
            .select([lit(&b"\x04\x0cabab"[..]).alias("z")])
            .unwrap()
    };
    let text = || snappy_decode(col("z"));
    let small = sketch_bytes_with(text(), lit(2), lit(4), lit(5), lit(0));
    let scalars = table().select([
        entropy(text()),
        encoding_name(encoding_id_with(text(), lit("histogram"))),
        byte_length(small),
        byte_length(sketch_bytes(try_snappy_decode(col("z")))),
    ]);
    assert_eq!(
        cells(&scalars.unwrap().collect().await.unwrap()[0]),
        [["1.0", "ascii", "24", "528"]]
    );
    let aggregates = table().aggregate(vec![], vec![entropy_agg(text())]).unwrap();
    assert_eq!(cells(&aggregates.collect().await.unwrap()[0]), [["1.0"]]);
}

#[tokio::test]
async fn aggregates_charge_the_memory_pool() {
    use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};

    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime =
        RuntimeEnvBuilder::new().with_memory_limit(8 << 20, 1.0).with_disk_manager_builder(no_disk);
    let ctx = SessionContext::new_with_config_rt(
        SessionConfig::new().with_target_partitions(1),
        runtime.build_arc().unwrap(),
    );
    bytefusion::register_all(&ctx).unwrap();
    let sql = |call, groups| format!("SELECT {call} FROM range(20000) GROUP BY value % {groups}");
    // Short values take little room, unless the result is large.
    assert_eq!(query(&ctx, &sql("entropy_agg('a')", 20_000)).await.num_rows(), 20_000);
    for call in ["entropy_agg(repeat('a', 1100))", "byte_histogram_agg('a')"] {
        assert_eq!(query(&ctx, &sql(call, 100)).await.num_rows(), 100);
        let message = error(&ctx, &sql(call, 20_000)).await;
        assert!(message.contains("Resources exhausted"), "{message}");
    }
}
