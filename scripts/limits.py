#!/usr/bin/env python3
"""Try the limits of the `bytefusion` command, and measure how it grows below them.

Each query runs on the CPU under a cap of time and memory. It prints the tables of docs/limits.md,
and needs Linux, 16 GiB of memory and 20 GB of disk.
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
CAP_SECONDS = 300
CAP_MIB = 16384

LARGE = "(SELECT content AS b FROM read_blob('value-10'))"
GROUPS = "(SELECT value AS g, CAST(value AS VARCHAR) AS b FROM range({n}00000))"
SKETCHES = "(SELECT value AS id, sketch_bytes('a' || value, 8, 2048) AS s FROM range(1000000))"

# What is passed, the query, its memory limit, and what the error must say.
REFUSALS = [
    (
        "`max_output_bytes`",
        f"SELECT entropy_profile(b, 1) FROM {LARGE}",
        None,
        "max_output_bytes is",
    ),
    (
        "a BinaryView value",
        "SELECT snappy_decode(arrow_cast(content, 'BinaryView')) FROM read_blob('bomb')",
        None,
        "BinaryView, which holds",
    ),
    ("a Utf8View value", f"SELECT to_utf8(b, 'utf-8') FROM {LARGE}", None, "Utf8View, which holds"),
    (
        "the text of a batch",
        "SELECT find_signatures(repeat('a', 10000000), [repeat('a', 256)])",
        None,
        "Utf8 array, which holds",
    ),
    (
        "the items of a batch",
        (
            "SET bytefusion.max_output_bytes = '1t'; SET datafusion.execution.batch_size = 9000000;"
            "SELECT byte_histogram(CAST(value AS VARCHAR)) FROM range(9000000)"
        ),
        None,
        "List array, which holds",
    ),
    (
        "the input of `snappy_encode`",
        "SELECT snappy_encode(content) FROM read_blob('zeros')",
        None,
        "which takes 3681400511",
    ),
    (
        "patterns",
        "SELECT find_signatures('a', CAST(range(4097) AS VARCHAR[]))",
        None,
        "at most 4096 patterns",
    ),
    (
        "XOR pairs",
        "SELECT xor_solve_agg(value, x'000000', 2) FROM range(1000000)",
        None,
        "the most for 1000000 rows",
    ),
    (
        "the groups of `byte_histogram_agg`",
        (
            "SET datafusion.execution.target_partitions = 1;"
            "SELECT byte_histogram_agg('a') FROM range(9000000) GROUP BY value % 9000001"
        ),
        None,
        "List array, which holds",
    ),
    (
        "the rows of an XOR group",
        "SELECT xor_solve_agg(arrow_cast(1, 'Int8'), x'', 2) FROM range(250000001)",
        None,
        "the most is 250000000",
    ),
    ("a line", "SELECT * FROM read_ddl('zeros')", None, "longer than 256 MiB"),
    ("a header", "SELECT * FROM read_fasta('header')", None, "longer than 16 MiB"),
    ("an expression's depth", "SELECT 1" + "+1" * 5000, None, "4096 operators"),
    (
        "256 MiB for `sketch_delta_agg`",
        f"SELECT sketch_delta_agg(id, s) FROM {SKETCHES}",
        "256m",
        "Resources exhausted",
    ),
    (
        "256 MiB for clusters",
        f"SELECT max(c) FROM (SELECT cluster_jaccard(s, 0.9) OVER () AS c FROM {SKETCHES})",
        "256m",
        "Resources exhausted",
    ),
]

# The work at its larger size, the query, and its memory limit. `{n}` is 1, and then 10.
GROWTH = [
    (
        "five families on 10 GB of 10 MB files",
        (
            "SELECT max(entropy(content)), max(encoding_id(content)), count(snappy_error(content)),"
            "max(sketch_cardinality(sketch_bytes(content))), count(bit_plane(content, 0))"
            "FROM read_blob('large-{n}')"
        ),
        None,
    ),
    (
        "`entropy_agg` of a million groups, in 256 MiB",
        f"SELECT max(e) FROM (SELECT entropy_agg(b) AS e FROM {GROUPS} GROUP BY g % 1000003)",
        "256m",
    ),
    (
        "the same with 1 to 2 KiB in each group",
        (
            "SELECT max(e) FROM"
            f"(SELECT entropy_agg(repeat(b, 340)) AS e FROM {GROUPS} GROUP BY g % 1000003)"
        ),
        "256m",
    ),
    (
        "for comparison, DataFusion's `max` with about as much state",
        f"SELECT count(m) FROM (SELECT max(repeat(b, 340)) AS m FROM {GROUPS} GROUP BY g % 1000003)",
        "256m",
    ),
    (
        "`sketch_bytes_agg` of a million groups, in 256 MiB",
        (
            "SELECT max(sketch_cardinality(s)) FROM"
            f"(SELECT sketch_bytes_agg(b) AS s FROM {GROUPS} GROUP BY g % 1000003)"
        ),
        "256m",
    ),
    (
        "`sketch_delta_agg` of a million groups, in 256 MiB",
        (
            "SELECT count(d) FROM (SELECT sketch_delta_agg(b, sketch_bytes(b, 8, 64)) AS d "
            f"FROM {GROUPS} GROUP BY g % 1000003)"
        ),
        "256m",
    ),
    (
        "`read_blob` of a million tiny files",
        "SELECT avg(entropy(content)) FROM read_blob('tiny-{n}')",
        None,
    ),
    (
        "`read_fasta` of the same",
        "SELECT avg(entropy(sequence)) FROM read_fasta('tiny-{n}')",
        None,
    ),
    ("20,000 Parquet files with zstd pages", "SELECT avg(entropy(b)) FROM 'zstd-{n}/'", None),
    ("reading one 3 GiB value", "SELECT byte_length(content) FROM read_blob('value-{n}')", None),
    (
        "six functions of it",
        (
            "SELECT byte_stats(b), encoding_id(b), sketch_cardinality(sketch_bytes(b)),"
            "cardinality(find_signatures(b)), cardinality(entropy_profile(b, 4096)), byte_find(b, '#')"
            "FROM (SELECT content AS b FROM read_blob('value-{n}'))"
        ),
        None,
    ),
    (
        "a Snappy round trip of it",
        "SELECT entropy(snappy_decode(snappy_encode(content, 'framed'))) FROM read_blob('value-{n}')",
        None,
    ),
]


@dataclass
class Run:
    seconds: float
    peak_mib: int
    error: str


def run(program: Path, folder: Path, sql: str, limit: str | None) -> Run:
    flags = ["--memory-limit", limit, "--mem-pool-type", "fair"] if limit else []
    with tempfile.TemporaryFile("w+") as errors:
        start = time.monotonic()
        process = subprocess.Popen(
            [program, "-q", *flags, "-c", sql],
            cwd=folder,
            env=os.environ | {"BYTEFUSION_DEVICE": "cpu"},
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            resident = pages * os.sysconf("SC_PAGE_SIZE")
            if time.monotonic() - start > CAP_SECONDS or resident > CAP_MIB * MIB:
                process.kill()
                process.wait()
                return Run(time.monotonic() - start, resident // MIB, "it passed the cap")
            time.sleep(0.005)
        errors.seek(0)
        error = (errors.read() or f"status {ended[1]}") if ended[1] else ""
        return Run(time.monotonic() - start, ended[2].ru_maxrss >> 10, error)


def write_copies(folder: Path, count: int, content: bytes, suffix: str) -> None:
    """A thousand to a subfolder, which share their bytes on disk."""
    for start in range(0, count, 1000):
        part = folder / str(start)
        part.mkdir(parents=True)
        first = part / f"first{suffix}"
        first.write_bytes(content)
        for number in range(1, min(1000, count - start)):
            os.link(first, part / f"{number}{suffix}")


def write_inputs(program: Path, folder: Path) -> None:
    words = [bytes(random.Random(seed).choices(b"etaoinshr", k=6)) for seed in range(500)]
    text = b" ".join(random.Random(0).choices(words, k=MIB // 6))[:MIB]
    copy = "COPY (SELECT 'row ' || value AS b FROM range(10)) TO 'one.parquet'"
    subprocess.run([program, "-q", "-c", copy], cwd=folder, check=True, capture_output=True)
    for n in [1, 10]:
        with (folder / f"value-{n}").open("wb") as value:
            value.writelines([text] * (3072 * n // 10))
        write_copies(folder / f"large-{n}", 100 * n, (text * 10)[:10_000_000], "")
        write_copies(folder / f"tiny-{n}", 100_000 * n, b">id\nACGTACGTAC\n", ".fa")
        (folder / f"zstd-{n}").mkdir()
        for number in range(2000 * n):
            os.link(folder / "one.parquet", folder / f"zstd-{n}" / f"{number}.parquet")
    with (folder / "zeros").open("wb") as zeros:
        zeros.truncate(3600 * MIB)
    (folder / "header").write_bytes(b">" + b"a" * (17 * MIB) + b"\nACGT\n")
    # One literal and 2^25 copies of 64 bytes, which make 2 GiB and one byte.
    with (folder / "bomb").open("wb") as bomb:
        bomb.writelines([b"\x81\x80\x80\x80\x08\x00a", *[b"\xfe\x01\x00" * (1 << 15)] * (1 << 10)])


def report(attempt: Callable[[str, str | None], Run], wanted: Callable[[str], bool]) -> list[str]:
    """Gives what went wrong."""
    wrong = []
    print("| Past the limit of | Seconds to the error | Peak MiB |\n|---|--:|--:|")
    for name, sql, limit, message in (case for case in REFUSALS if wanted(case[0])):
        found = attempt(sql, limit)
        print(f"| {name} | {found.seconds:.2f} | {found.peak_mib} |", flush=True)
        if message not in found.error:
            wrong.append(f"{name}: {found.error or 'no error'}")
    print("\n| Work | Seconds for a tenth | For all | Peak MiB for a tenth | For all |")
    print("|---|--:|--:|--:|--:|")
    for name, sql, limit in (case for case in GROWTH if wanted(case[0])):
        small, large = (attempt(sql.format(n=n), limit) for n in [1, 10])
        seconds = f"{small.seconds:.1f} | {large.seconds:.1f}"
        print(f"| {name} | {seconds} | {small.peak_mib} | {large.peak_mib} |", flush=True)
        wrong += [f"{name}: {found.error}" for found in [small, large] if found.error]
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the command, as a release build")
    parser.add_argument("--inputs", type=Path, help="a folder to keep the inputs in between runs")
    parser.add_argument("--only", default="", help="just the rows whose names contain this")
    arguments = parser.parse_args()
    program = arguments.program.resolve()

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.inputs or Path(scratch) / "inputs"
        if not folder.exists():
            folder.mkdir()
            write_inputs(program, folder)
        wrong = report(
            lambda sql, limit: run(program, folder, sql, limit), lambda name: arguments.only in name
        )
    if wrong:
        raise SystemExit("\n".join(wrong))


if __name__ == "__main__":
    main()
