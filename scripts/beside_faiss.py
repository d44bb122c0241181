#!/usr/bin/env python3
"""Compare a Hamming join on the CPU with FAISS's flat binary index, on random hashes.

Needs `pip install faiss-cpu`. Both use all the cores that the process may, and must find the same
pairs. FAISS is timed on its search alone, and bytefusion as a whole program that reads Parquet.
"""

import argparse
import csv
import importlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

# Neither is needed by the other scripts, so their checks do not ask for them.
faiss: Any = importlib.import_module("faiss")
numpy: Any = importlib.import_module("numpy")

COMMAND = Path(__file__).resolve().parent.parent / "target" / "release" / "bytefusion"
STORE = """CREATE EXTERNAL TABLE {name} (id BIGINT, h VARCHAR) STORED AS CSV LOCATION '{name}.csv';
    COPY (SELECT id, decode(h, 'hex') AS h FROM {name}) TO '{name}.parquet'"""
JOIN = """SELECT q.id, r.id AS hit
    FROM 'queries.parquet' q JOIN 'known.parquet' r ON hamming(q.h, r.h) <= {distance}"""
# The bits of a hash, and the greatest distance.
JOINS = [(64, 10), (256, 31), (256, 90), (1024, 400)]
KNOWN_BYTES = 2 << 20
QUERIES_PER_CORE = 1 << 13
RUNS = 3

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    def once() -> tuple[float, T]:
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, result

    runs = [once() for _ in range(RUNS)]
    return statistics.median(seconds for seconds, _ in runs), runs[0][1]


def run(command: Path, folder: Path, sql: str) -> str:
    environment = os.environ | {"BYTEFUSION_DEVICE": "cpu"}
    arguments = [str(command), "-q", "--format", "csv", "-c", sql]
    done = subprocess.run(
        arguments, cwd=folder, env=environment, check=True, capture_output=True, text=True
    )
    return done.stdout


def compare(command: Path, folder: Path, cores: int, bits: int, distance: int) -> str:
    random = numpy.random.default_rng(1)
    known, queries = (
        random.integers(256, size=(rows, bits // 8), dtype="uint8")
        for rows in (KNOWN_BYTES * 8 // bits, QUERIES_PER_CORE * cores)
    )
    # Every eighth query is a known hash with another first byte.
    queries[::8, 1:] = random.choice(known, len(queries[::8]))[:, 1:]
    for name, hashes in [("known", known), ("queries", queries)]:
        lines = (f"{row},{value.tobytes().hex()}\n" for row, value in enumerate(hashes))
        (folder / f"{name}.csv").write_text("id,h\n" + "".join(lines))
        run(command, folder, STORE.format(name=name))

    index = faiss.IndexBinaryFlat(bits)
    index.add(known)
    # Its radius is not included.
    theirs, (ends, _, hits) = timed(partial(index.range_search, queries, distance + 1))
    own, output = timed(partial(run, command, folder, JOIN.format(distance=distance)))

    wanted = [(row, hit) for row in range(len(queries)) for hit in hits[ends[row] : ends[row + 1]]]
    found = [(int(row), int(hit)) for row, hit in list(csv.reader(output.splitlines()))[1:]]
    if sorted(found) != sorted(wanted):
        raise SystemExit(f"{len(found)} pairs at {bits} bits, but FAISS has {len(wanted)}")
    billions = len(known) * len(queries) / 1e9
    return f"{billions / theirs:.2f} | {billions / own:.2f} | {theirs / own:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=COMMAND, help="the bytefusion program")
    command = parser.parse_args().command.resolve()
    cores = len(os.sched_getaffinity(0))
    faiss.omp_set_num_threads(cores)

    print(f"Billions of pairs a second on {cores} cores, beside FAISS {faiss.__version__}.\n")
    print("| Bits | Distance | FAISS | bytefusion | Ratio |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for bits, distance in JOINS:
            cells = compare(command, Path(scratch), cores, bits, distance)
            print(f"| {bits} | {distance} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
