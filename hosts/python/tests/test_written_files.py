import duckdb
import pandas
import polars
import pyarrow.parquet
import pytest

ROWS = """
SELECT value AS id, value % 2 AS part, to_utf8('word ' || value) AS text,
       byte_slice('bytes ' || value, 0) AS bytes, [to_utf8('item')] AS list,
       named_struct('text', to_utf8('inner')) AS struct, map([to_utf8('k')], [value]) AS map,
       arrow_cast(to_utf8('label'), 'Dictionary(Int32, Utf8View)') AS label,
       arrow_cast(value, 'Timestamp(Microsecond, Some("Europe/Paris"))') AS time
FROM range(4)
"""


@pytest.fixture(params=["'{}/t.parquet'", "'{}/' STORED AS PARQUET PARTITIONED BY (part)"])
def folder(request, con, tmp_path):
    con.sql(f"COPY ({ROWS}) TO {request.param.format(tmp_path)}")
    return tmp_path


def test_pyarrow_filters_sorts_and_joins(folder):
    table = pyarrow.parquet.read_table(folder, filters=[("text", "!=", "word 1")])
    assert table.sort_by([("bytes", "descending")])["id"].to_pylist() == [3, 2, 0]
    assert table.schema.field("time").type.tz == "Europe/Paris"
    joined = table.select(["text", "bytes"]).join(table.select(["text", "id"]), "text")
    assert joined.num_rows == 3


def test_pandas_polars_and_duckdb_read_the_same_rows(folder):
    glob = f"{folder}/**/*.parquet"
    wanted = [[f"word {n}", f"bytes {n}".encode(), {"text": "inner"}, "label"] for n in range(4)]
    columns = ["text", "bytes", "struct", "label"]
    assert pandas.read_parquet(folder).sort_values("text")[columns].values.tolist() == wanted
    assert list(map(list, polars.read_parquet(glob).sort("text")[columns].rows())) == wanted
    found = duckdb.read_parquet(glob).order("text").select(*columns).fetchall()
    assert list(map(list, found)) == wanted
