"""`register` gives the results of `connect`, in the `datafusion` package's own context."""

import re
from pathlib import Path

import bytefusion
import datafusion
import pyarrow
import pytest

TABLE = pyarrow.table(
    {
        "n": range(300),
        "b": [None if n % 11 == 0 else b"ACGTTGCA%d" % (n * n) * n for n in range(300)],
    }
)


@pytest.fixture
def ctx():
    ctx = datafusion.SessionContext().enable_url_table()
    bytefusion.register(ctx)
    ctx.register_record_batches(
        "t", [TABLE.slice(start, 100).to_batches() for start in (0, 100, 200)]
    )
    return ctx


def values(result):
    return [list(row.values()) for row in pyarrow.table(result).to_pylist()]


def test_the_example_of_every_function(con, ctx):
    page = Path("docs/functions.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("\n### ") > 40
    for sql in examples:
        # Named arguments, readers and the cluster functions do not cross to that package.
        if not re.search(r"=>|FROM read_|cluster_", sql):
            assert values(ctx.sql(sql)) == values(con.sql(sql)), sql


@pytest.mark.parametrize(
    "sql",
    [
        """SELECT byte_stats(b)['mean'], sketch_bytes(b, 3, 16), find_signatures(b, ['GCA1', 'zz']),
                  byte_score(b, 0.5), bit_plane(b, n % 8), to_utf8(b, 'latin1'),
                  snappy_decode(snappy_encode(b, 'framed')) FROM t ORDER BY n""",
        "SELECT sketch_bytes(b, 3, 16) FROM t WHERE n * n < 0",
        "SELECT entropy_agg(b), sketch_dna_agg(b, 5, 64), byte_histogram_agg(b) FROM t",
        """SELECT entropy_agg(b) FILTER (WHERE n > 50), sketch_bytes_agg(b, 2, 8), sketch_values_agg(n)
           FROM t GROUP BY n % 7 ORDER BY n % 7""",
        "SELECT entropy_agg(b) OVER (ORDER BY n ROWS 2 PRECEDING) FROM t ORDER BY n",
    ],
)
def test_columns_constants_and_groups(con, ctx, sql):
    con.register("t", TABLE)
    assert values(ctx.sql(sql)) == values(con.sql(sql))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("entropy(n)", "entropy"),
        ("entropy()", "entropy"),
        ("snappy_decode(b)", "snappy_decode"),
        ("sketch_bytes(b, 99)", "sketch_bytes"),
        ("sketch_bytes(b, 1 + n % 2)", "k must be a constant"),
        ("sketch_bytes_agg(b, n)", "k must be a constant"),
        ("sketch_merge_agg(b)", "sketch_merge_agg"),
    ],
)
def test_errors_are_exceptions(ctx, call, cause):
    with pytest.raises(Exception, match=cause):
        ctx.sql(f"SELECT {call} FROM t").collect()


@pytest.mark.parametrize("call", ["entropy(b)", "entropy_agg(b)"])
def test_functions_keep_their_settings(ctx, call):
    bytefusion.register(ctx, device="gpu", gpu_index=99)
    with pytest.raises(Exception, match="GPU"):
        ctx.sql(f"SELECT {call} FROM t").collect()


def test_another_version_or_object_is_refused(ctx, con, monkeypatch):
    with pytest.raises(TypeError, match="SessionContext"):
        bytefusion.register(con)
    monkeypatch.setattr(datafusion, "__version__", "54.0.0")
    with pytest.raises(bytefusion.Error, match="needs datafusion 55, not 54.0.0"):
        bytefusion.register(ctx)
