//! Grouping sets, whose keys DataFusion takes for what they were before they became NULL.

use crate::{command, csv};

const ROWS: &str =
    "(SELECT value AS v, value % 1000 AS g, value % 3 AS k, value / 7 AS s FROM range(60000))";

#[test]
fn grouping_sets_give_the_rows_of_their_sets() {
    for (keys, filter) in [
        (["g", "k"], "k = 1"),
        (["k", "g"], "k = 1"),
        (["g", "k"], "g = k"),
        (["s", "v"], "true"),
        (["g", "'constant'"], "true"),
        (["g + k", "k * 2"], "g + k = 5"),
    ] {
        let [a, b] = keys;
        let from = format!("FROM {ROWS} WHERE {filter}");
        let set = |a, b| {
            format!(
                "SELECT a, b, count(*) AS n FROM (SELECT {a} AS a, {b} AS b {from}) GROUP BY a, b"
            )
        };
        let (both, first, second, none) =
            (set(a, b), set(a, "NULL"), set("NULL", b), set("NULL", "NULL"));
        for (grouping, sets) in [
            ("ROLLUP(a, b)", vec![&both, &first, &none]),
            ("CUBE(a, b)", vec![&both, &first, &second, &none]),
            ("GROUPING SETS ((a, b), (b))", vec![&both, &second]),
        ] {
            let sets: Vec<_> = sets.into_iter().cloned().collect();
            let wanted =
                csv(&mut command(), &format!("{} ORDER BY b, a", sets.join(" UNION ALL ")));
            for partitions in ["1", "4"] {
                let sql = format!(
                    "SELECT {a} AS a, {b} AS b, count(*) AS n {from} GROUP BY {grouping} ORDER BY b, a"
                );
                let found =
                    csv(command().env("DATAFUSION_EXECUTION_TARGET_PARTITIONS", partitions), &sql);
                assert!(found == wanted, "{sql} in {partitions}");
            }
        }
    }
}

#[test]
fn their_keys_keep_their_names_and_meaning() {
    let sql = format!(
        "SELECT t.k, grouping(t.k) AS total, count(*) AS n FROM {ROWS} t WHERE k = 1
         GROUP BY GROUPING SETS ((t.k), (), (t.k)) HAVING t.k IS NULL OR sum(k) > 0 ORDER BY 2"
    );
    assert_eq!(csv(&mut command(), &sql), "k,total,n\n1,0,20000\n1,0,20000\n,1,20000\n");
}
