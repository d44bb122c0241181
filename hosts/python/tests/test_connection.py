import logging
import math
import multiprocessing
import re
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bytefusion
import pandas
import polars
import pyarrow
import pytest

VALUES = [b"", None, b"aaaa", b"a longer value, past twelve bytes", bytes(range(256))]
ENDLESS = "SELECT value, entropy(md5(value::TEXT)) AS e FROM range(100000000000)"


def rows(result):
    return [tuple(row.values()) for row in result.to_arrow().to_pylist()]


def entropy(value):
    if value is None:
        return None
    shares = [count / len(value) for count in Counter(value).values()]
    return pytest.approx(-sum(share * math.log2(share) for share in shares), abs=1e-6)


@pytest.mark.parametrize("frame", [pyarrow.table, pandas.DataFrame, polars.DataFrame])
def test_each_library_gives_and_takes_rows(con, frame):
    con.register("t", frame({"n": range(len(VALUES)), "b": VALUES}))
    result = con.sql("SELECT entropy(b) AS e, byte_slice(b, 1) AS rest FROM t ORDER BY n")
    wanted = [(entropy(value), value and value[1:]) for value in VALUES]
    assert rows(result) == wanted
    assert result.to_polars().rows() == wanted
    assert polars.DataFrame(result).rows() == wanted
    assert pyarrow.table(result).num_rows == len(VALUES)
    assert list(result.to_pandas().sort_values("rest").dropna()["rest"])[-1] == b"aaa"


def test_buffers_pass_through_without_a_copy(con):
    table = pyarrow.table({"b": pyarrow.array([b"x" * 100] * 20_000, pyarrow.large_binary())})
    con.register("t", table)
    chunks = con.sql("SELECT b FROM t").to_arrow()["b"].chunks
    assert sum(map(len, chunks)) == 20_000
    assert {chunk.buffers()[2].address for chunk in chunks} == {
        table["b"].chunk(0).buffers()[2].address
    }


def test_a_table_can_be_empty_replaced_and_dropped(con):
    con.register("my t; --", pyarrow.table({"b": pyarrow.array([], pyarrow.binary())}))
    assert rows(con.sql('SELECT entropy_agg(b) FROM "my t; --"')) == [(None,)]
    con.register("my t; --", con.sql("SELECT 'ab' AS b"))
    assert rows(con.sql('SELECT entropy_agg(b) FROM "my t; --"')) == [(1.0,)]
    con.unregister("my t; --")
    with pytest.raises(bytefusion.Error, match="not found"):
        con.sql('SELECT * FROM "my t; --"')


def test_pandas_prints_nested_text(con):
    assert "ab" in repr(con.sql("SELECT [{'text': to_utf8('ab')}]").to_pandas())


def test_a_deep_expression_runs(con):
    assert rows(con.sql("SELECT 1" + " + 1" * 999 + " AS n")) == [(1000,)]


def test_a_result_streams(con):
    with pyarrow.RecordBatchReader.from_stream(con.sql(ENDLESS)) as reader:
        assert reader.read_next_batch().num_rows > 0


def test_the_jobs_run_with_readers_fusion_and_joins(con):
    assert len(rows(con.sql(Path("sql/dereplicate.sql").read_text()))) == 8
    plan = con.sql(
        """EXPLAIN FORMAT INDENT
        WITH s AS (SELECT sketch_bytes(content) AS s, entropy(content) AS e FROM read_blob('sql'))
        SELECT a.e FROM s a JOIN s b ON sketch_jaccard(a.s, b.s) > 0.5"""
    )
    assert "SimilarityJoinExec" in repr(plan) and "PipelineExec" in repr(plan)


def test_an_archive_is_unpacked_and_its_json_read(con, tmp_path):
    members = "SELECT member, content FROM read_archive('sql/unknown/6.bin')"
    assert rows(con.sql(f"COPY ({members}) TO $to STORED AS BLOB", to=tmp_path)) == [(3,)]
    settings = (tmp_path / "etc" / "settings.json").read_text()
    assert rows(con.sql("SELECT $j->'update'->>'every'", j=settings)) == [("6h",)]


def test_a_cached_table_is_replaced_and_freed():
    con = bytefusion.connect(device_cache="1g")
    before = pyarrow.total_allocated_bytes()
    for value, wanted in [(b"ab", 1.0), (b"abcd", 2.0)]:
        con.register("t", pyarrow.table({"b": [value * 1000, None] * 100}))
        for _ in range(2):
            assert rows(con.sql("SELECT max(entropy(b)) FROM t")) == [(wanted,)]
    con.unregister("t")
    assert pyarrow.total_allocated_bytes() <= before


def test_a_write_runs_at_once_and_only_once(con, tmp_path):
    folder = tmp_path / "it's"
    written = con.sql("COPY (SELECT 1 AS n) TO $to STORED AS PARQUET", to=f"{folder}/")
    assert len(list(folder.iterdir())) == 1
    assert rows(written) == rows(written) == [(1,)]
    assert rows(con.sql("SELECT * FROM $folder", folder=folder)) == [(1,)]
    assert rows(con.sql("SELECT count(*) FROM read_blob($folder)", folder=folder)) == [(1,)]


@pytest.mark.parametrize(
    "value",
    [
        "'; DROP TABLE t; --",
        "é\\'$b",
        b"\0\xff",
        b"",
        -(2**63),
        2**64 - 1,
        -1.5,
        math.inf,
        True,
        None,
    ],
)
def test_a_parameter_stays_a_value(con, value):
    assert rows(con.sql("SELECT $a AS a, '$a' AS b", a=value)) == [(value, "$a")]


def test_settings_come_from_arguments_and_from_set(monkeypatch):
    monkeypatch.setenv("BYTEFUSION_DEVICE_MEMORY", "2g")
    con = bytefusion.connect(fusion=False, gpu_index=3)
    con.sql("SET bytefusion.gpu_index = 4")
    shown = [
        rows(con.sql(f"SHOW bytefusion.{name}"))
        for name in ("device_memory", "fusion", "gpu_index")
    ]
    assert [row[0][1] for row in shown] == ["2g", "false", "4"]


def test_bad_input_raises(con):
    for call, cause in [
        (lambda: bytefusion.connect(device="tpu"), "unknown device"),
        (lambda: bytefusion.connect(colour=1), "unknown setting"),
        (lambda: con.sql("SELEC 1"), "SELEC"),
        (lambda: con.sql("-- nothing"), "no statement"),
        (lambda: con.sql("SELECT entropy(1)"), "entropy"),
        (lambda: con.sql("SELECT $a", b=1), r"no value is given for \$a"),
        (lambda: con.sql("SELECT 1", b=1), r"has no \$b"),
        (lambda: con.sql("SELECT snappy_decode(x'ff'); SELECT 1"), "snappy_decode"),
        (lambda: con.sql("SELECT snappy_decode(x'ff')").to_polars(), "snappy_decode"),
        (lambda: con.sql('SELECT 1 AS "a\0b"').to_arrow(), "(?i)nul"),
        (lambda: con.sql("SELECT " + "(" * 5000 + "1" + ")" * 5000), "(?i)recursion"),
        (lambda: con.sql("SELECT 1" + " + 1" * 200_000), "4096 operators deep"),
        (lambda: con.register("t", polars.DataFrame({"gap": [None]})), "column 'gap' a type"),
    ]:
        with pytest.raises(bytefusion.Error, match=cause):
            call()
    with pytest.raises(TypeError, match="__arrow_c_stream__"):
        con.register("t", [1, 2])
    with pytest.raises(TypeError):
        con.sql("SELECT $a", a=[1])


def test_errors_cross_streams_in_both_directions(con):
    con.register("t", pyarrow.table({"text": ["1", "a\0b"]}))
    with pytest.raises(pyarrow.ArrowException, match="Cannot cast"):
        pyarrow.table(con.sql("SELECT text::INT FROM t"))

    def batches():
        yield pyarrow.record_batch({"n": [1]})
        raise ValueError("the source broke")

    reader = pyarrow.RecordBatchReader.from_batches(pyarrow.schema({"n": "int64"}), batches())
    with pytest.raises(bytefusion.Error, match="the source broke"):
        con.register("t", reader)


@pytest.fixture
def ctrl_c_raises():
    """A background job starts with SIGINT ignored, and Python leaves it so."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("ctrl_c_raises")
def test_other_threads_run_and_can_interrupt_a_write(con, tmp_path):
    def interrupt_once_writing():
        while not any(tmp_path.iterdir()):
            threading.Event().wait(0.02)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt_once_writing, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        con.sql(f"COPY ({ENDLESS}) TO $to", to=tmp_path / "out.csv")
    assert not any(tmp_path.iterdir())
    assert rows(con.sql("SELECT 1")) == [(1,)]


def length_of(count):
    return rows(bytefusion.connect().sql("SELECT byte_length(repeat('a', $n))", n=count))[0][0]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_processes_work(con):
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda n: rows(con.sql("SELECT count(*) FROM range($n)", n=n)), range(32))
        assert list(counts) == [[(n,)] for n in range(32)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(length_of, [3, 4]).get(60) == [3, 4]


def test_a_skipped_file_is_logged(tmp_path, caplog):
    (tmp_path / "bad.fa").write_text("not FASTA")
    con = bytefusion.connect(skip_unreadable=True)
    with caplog.at_level(logging.WARNING, "bytefusion"):
        assert rows(con.sql("SELECT * FROM read_fasta($path)", path=tmp_path)) == []
    assert "bad.fa" in caplog.text


def test_a_notebook_shows_the_first_rows_escaped_and_cut_short(con):
    assert repr(con.sql("SELECT 'é' AS name, NULL AS n")) == "name  n\n----  ----\né     NULL"
    result = con.sql(f"SELECT '<b>' AS \"<i>\", repeat('x', 100000) AS long FROM ({ENDLESS})")
    html = result._repr_html_()
    assert html.count("<tr>") == 21 and html.endswith("<p>The first 20 rows.</p>")
    assert "&lt;b&gt;" in html and "<b>" not in html and "<i>" not in html
    assert "x" * 60 + "…</td>" in html


def test_the_examples_of_the_manual_run():
    text = Path("docs/hosts.md").read_text() + Path("hosts/python/README.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(blocks) >= 3
    for block in blocks:
        exec(block, {})  # noqa: S102
