#!/usr/bin/env python3
"""Have pyarrow, Polars and DuckDB write the files in tests/parquet, with varied pages and options.

All hold the same made-up rows. Beside each value are its length and entropy as Python finds them.
"""

import math
import random
from collections import Counter
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-untyped, unused-ignore]

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "parquet"
ROWS = 600
WORDS = ["page ", "of ", "größe ", "列 ", "values\n", "🦀"]

SMALL_PAGES = {"data_page_size": 200, "write_batch_size": 40}
PAGES_2 = {"data_page_version": "2.0", **SMALL_PAGES}
LENGTHS = {
    "use_dictionary": False,
    "column_encoding": dict.fromkeys("bs", "DELTA_LENGTH_BYTE_ARRAY"),
}
PREFIXES = {"use_dictionary": False, "column_encoding": dict.fromkeys("bs", "DELTA_BYTE_ARRAY")}
CHECKSUMS = {"write_page_checksum": True, "write_statistics": False}
PYARROW: dict[str, dict[str, object]] = {
    "defaults": {},
    "plain": {"use_dictionary": False, "row_group_size": 350, **SMALL_PAGES},
    "fallback": {"dictionary_pagesize_limit": 300, "write_page_index": True, **SMALL_PAGES},
    "format-1": {"version": "1.0", "write_page_checksum": True, **SMALL_PAGES},
    "pages-2": {"dictionary_pagesize_limit": 300, **PAGES_2},
    "uncompressed": {"compression": "none", **PAGES_2},
    "uncompressed-checksums": {"compression": "none", **CHECKSUMS, **PAGES_2},
    "zstd-checksums": {"compression": "zstd", **CHECKSUMS, **PREFIXES, **PAGES_2},
    "zstd": {"compression": "zstd"},
    "gzip-lengths": {"compression": "gzip", **LENGTHS, **SMALL_PAGES},
    "lz4-prefixes": {"compression": "lz4", **PREFIXES},
}
DUCKDB = {
    "defaults": "",
    "plain": ", DICTIONARY_SIZE_LIMIT 0",
    "uncompressed": ", COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1000",
    "zstd-2": ", COMPRESSION zstd, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0",
    "gzip": ", COMPRESSION gzip",
    "lz4": ", COMPRESSION lz4",
}


def entropy(value: bytes) -> float:
    shares = [count / len(value) for count in Counter(value).values()]
    return -math.fsum(share * math.log2(share) for share in shares)


def table(longest: int) -> pa.Table:
    """`b` has runs of NULLs and one value of `longest` bytes. `s` is required, and has few values."""
    draw = random.Random(1)
    few = [draw.randbytes(draw.randrange(30)) for _ in range(60)]
    b = [None if row % 7 == 0 or 200 <= row < 290 else draw.choice(few) for row in range(ROWS)]
    b[299] = (draw.randbytes(100) * longest)[:longest]
    s = ["".join(draw.choices(WORDS, k=draw.randrange(3))) for _ in range(ROWS)]

    columns = {"id": pa.array(range(ROWS)), "b": pa.array(b), "s": pa.array(s)}
    encoded: list[bytes | None] = [text.encode() for text in s]
    for name, values in {"b": b, "s": encoded}.items():
        columns[f"{name}_length"] = pa.array([v if v is None else len(v) for v in values])
        columns[f"{name}_entropy"] = pa.array([v if v is None else entropy(v) for v in values])
    fields = [pa.field(name, column.type, name != "s") for name, column in columns.items()]
    return pa.table(columns, pa.schema(fields))


def rows_for(name: str) -> pa.Table:
    """A compressed page spans several of Snappy's 64 KiB fragments."""
    return table(2000 if name.startswith("uncompressed") else 140_000)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for name, options in PYARROW.items():
        pq.write_table(rows_for(name), FOLDER / f"pyarrow-{name}.parquet", **options)
    frame = pl.DataFrame(rows_for("defaults"))
    frame.write_parquet(FOLDER / "polars-defaults.parquet")
    frame.write_parquet(FOLDER / "polars-gzip.parquet", compression="gzip")
    frame.write_parquet(FOLDER / "polars-lz4.parquet", compression="lz4")
    for name, clauses in DUCKDB.items():
        with duckdb.connect() as connection:
            connection.register("t", rows_for(name))
            path = FOLDER / f"duckdb-{name}.parquet"
            connection.execute(f"COPY t TO '{path}' (FORMAT parquet{clauses})")


if __name__ == "__main__":
    main()
