#!/usr/bin/env python3
"""Have pyarrow and DuckDB write the files in tests/parquet, with varied pages and options.

All hold the same made-up rows. Beside each value are its length and entropy as Python finds them.
"""

import math
import random
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-untyped, unused-ignore]

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "parquet"
ROWS = 600
WORDS = ["page ", "of ", "größe ", "列 ", "values\n", "🦀"]

SMALL_PAGES = {"data_page_size": 200, "write_batch_size": 40}
PYARROW: dict[str, dict[str, object]] = {
    "defaults": {},
    "plain": {"use_dictionary": False, "row_group_size": 350, **SMALL_PAGES},
    "fallback": {"dictionary_pagesize_limit": 300, "write_page_index": True, **SMALL_PAGES},
    "format-1": {"version": "1.0", "write_page_checksum": True, **SMALL_PAGES},
    "pages-2": {"data_page_version": "2.0", "dictionary_pagesize_limit": 300, **SMALL_PAGES},
    "uncompressed": {"compression": "none", "data_page_version": "2.0", **SMALL_PAGES},
}
DUCKDB = {
    "defaults": "",
    "plain": ", DICTIONARY_SIZE_LIMIT 0",
    "uncompressed": ", COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1000",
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
    return table(2000 if name == "uncompressed" else 140_000)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for name, options in PYARROW.items():
        pq.write_table(rows_for(name), FOLDER / f"pyarrow-{name}.parquet", **options)
    for name, clauses in DUCKDB.items():
        with duckdb.connect() as connection:
            connection.register("t", rows_for(name))
            path = FOLDER / f"duckdb-{name}.parquet"
            connection.execute(f"COPY t TO '{path}' (FORMAT parquet{clauses})")


if __name__ == "__main__":
    main()
