"""The work reaches the GPU, and the results are the CPU's."""

import random

import bytefusion
import datafusion
import pyarrow
import pyarrow.parquet
import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def table():
    draw = random.Random(1)
    words = [draw.randbytes(draw.randint(1, 5)).hex() for _ in range(500)] + ["déjà", "été"]
    texts = [" ".join(draw.choices(words, k=draw.randint(0, 400))) for _ in range(500)]
    values = [f"{draw.choice(texts)} {n}".encode("cp1252") for n in range(2000)]
    packed = [pyarrow.compress(b, draw.choice(["gzip", "zstd", "lz4"]), True) for b in values]
    return pyarrow.table({"n": range(2001), "b": [*values, None], "z": [*packed, None]})


def rows(result):
    return [tuple(row.values()) for row in pyarrow.table(result).to_pylist()]


def connected(table, **settings):
    con = bytefusion.connect(**settings)
    con.register("t", table)
    return con


@pytest.mark.parametrize(
    ("function", "sql"),
    [
        ("entropy", "SELECT entropy(b) FROM t ORDER BY n"),
        ("decompress", "SELECT encoding_name(decompress(z)) FROM t ORDER BY n"),
        ("find_files", "SELECT find_files(z) FROM t ORDER BY n"),
        ("sketch_text_agg", "SELECT sketch_text_agg(to_utf8(b)) FROM t"),
        (
            "cluster_jaccard",
            "SELECT cluster_jaccard(sketch_text(b), 0.8) OVER (ORDER BY n) FROM t ORDER BY n",
        ),
        (
            "sketch_jaccard",
            """WITH s AS (SELECT n, sketch_text(b) AS s FROM t)
               SELECT a.n, b.n AS near FROM s a JOIN s b ON sketch_jaccard(a.s, b.s) > 0.8
               ORDER BY 1, 2""",
        ),
    ],
)
def test_a_table_in_memory(table, function, sql):
    con = connected(table, device="gpu")
    assert rows(con.sql(sql)) == rows(connected(table, device="cpu").sql(sql))
    on_gpu = "SELECT function FROM bytefusion_stats() WHERE device = 'gpu'"
    assert (function,) in rows(con.sql(on_gpu))


def test_pyarrows_pages_go_up_compressed(table, tmp_path):
    path = tmp_path / "t.parquet"
    pyarrow.parquet.write_table(table, path, compression="zstd")
    gpu, cpu = (bytefusion.connect(device=device) for device in ("gpu", "cpu"))
    sql = "SELECT entropy(b) FROM $path ORDER BY n"
    assert rows(gpu.sql(sql, path=path)) == rows(cpu.sql(sql, path=path))
    [(sent,)] = rows(gpu.sql("SELECT sum(bytes_to_device) FROM bytefusion_stats()"))
    assert 0 < sent < table["b"].nbytes / 2


def test_a_second_query_finds_the_table_in_the_cache(table):
    con = connected(table, device="gpu", device_cache="1g")
    sql = "SELECT entropy(b) FROM t ORDER BY n"
    assert rows(con.sql(sql)) == rows(con.sql(sql))
    [(column, hits)] = rows(con.sql('SELECT "column", hits FROM bytefusion_cache()'))
    assert column == "b" and hits > 0


def test_the_datafusion_package(table):
    ctx = datafusion.SessionContext()
    # Under `gpu`, a call that has a kernel runs there or fails.
    bytefusion.register(ctx, device="gpu")
    ctx.register_record_batches("t", [table.to_batches()])
    sql = "SELECT entropy(b), encoding_name(b), sketch_text(b) FROM t ORDER BY n"
    assert rows(ctx.sql(sql)) == rows(connected(table, device="cpu").sql(sql))
