//! Any mix of byte types where SQL picks one of several values.

use crate::{lines, query, session};

const TYPES: [&str; 12] = [
    "Binary",
    "LargeBinary",
    "BinaryView",
    "FixedSizeBinary(1)",
    "FixedSizeBinary(2)",
    "Dictionary(Int32, Binary)",
    "Dictionary(Int8, BinaryView)",
    "Dictionary(Int32, FixedSizeBinary(1))",
    "Utf8",
    "LargeUtf8",
    "Utf8View",
    "Dictionary(Int32, Utf8)",
];

/// A value that only this type's family can hold, as hex.
fn sample(of: &str) -> &'static str {
    match of {
        "FixedSizeBinary(2)" => "fffe",
        _ if of.contains("Binary") => "ff",
        _ => "61",
    }
}

#[tokio::test]
async fn any_two_types_of_bytes_mix() {
    let ctx = session();
    let columns = TYPES.iter().enumerate().map(|(index, of)| {
        let plain = of.split_once(", ").map_or(*of, |(_, values)| &values[..values.len() - 1]);
        let value = |row| {
            let bytes = format!("CASE WHEN value = {row} THEN x'{}' END", sample(of));
            format!("arrow_cast(arrow_cast({bytes}, '{plain}'), '{of}')")
        };
        format!("{} AS a{index}, {} AS b{index}", value(0), value(1))
    });
    let columns = columns.collect::<Vec<_>>().join(", ");
    query(&ctx, &format!("CREATE TABLE t AS SELECT value AS n, {columns} FROM range(3)")).await;
    for (a, first) in TYPES.iter().enumerate() {
        for (b, second) in TYPES.iter().enumerate() {
            let picks = [
                format!("coalesce(a{a}, NULL, b{b})"),
                format!("ifnull(a{a}, b{b})"),
                format!("nvl(a{a}, b{b})"),
                format!("CASE WHEN n = 0 THEN a{a} ELSE b{b} END"),
            ];
            let shown = picks.map(|pick| format!("byte_slice({pick}, 0)")).join(", ");
            let wanted = [sample(first), sample(second), "NULL"];
            let found = lines(&ctx, &format!("SELECT {shown} FROM t ORDER BY n")).await;
            assert_eq!(found, wanted.map(|value| [value; 4].join(" ")), "{first}, {second}");

            let union = format!(
                "SELECT byte_slice(v, 0) FROM (SELECT n, a{a} AS v FROM t WHERE n = 0
                 UNION SELECT n, b{b} FROM t WHERE n > 0) ORDER BY n"
            );
            assert_eq!(lines(&ctx, &union).await, wanted, "{first}, {second}");
        }
    }
}

#[tokio::test]
async fn other_types_are_left_to_datafusion() {
    let plain = datafusion::prelude::SessionContext::new();
    for call in [
        "coalesce(NULL, 1, 2.5)",
        "nvl(1, '2')",
        "ifnull(NULL, 'a')",
        "nvl(x'61', x'62', x'63')",
        "coalesce(x'61', 1)",
    ] {
        let sql = format!("SELECT {call}, arrow_typeof({call})");
        assert_eq!(
            crate::try_query(&session(), &sql).await.ok(),
            crate::try_query(&plain, &sql).await.ok()
        );
    }
}
