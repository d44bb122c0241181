#!/usr/bin/env python3
"""Compare file_type(b, 'magic'), find_strings and find_files with file, strings and binwalk.

Needs those three on the path. Each figure is a whole program on one core, reading from the page cache.
"""

import argparse
import collections
import csv
import io
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = os.environ.get("BYTEFUSION_BIN", str(ROOT / "target" / "release" / "bytefusion"))
SYSTEM = ["/etc", "/usr/bin", "/usr/include", "/usr/lib", "/usr/sbin", "/usr/share"]
RUNS = 3


def timed(command: list[str], folder: Path, runs: int = RUNS) -> tuple[str, float]:
    """Its output, and the median of its seconds."""
    environment = os.environ | {"BYTEFUSION_DEVICE": "cpu", "LC_ALL": "C"}
    seconds = []
    with tempfile.TemporaryFile() as output:
        for _ in range(runs):
            output.seek(0)
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, stdout=output)
            seconds.append(time.perf_counter() - start)
        output.seek(0)
        return output.read().decode(), statistics.median(seconds)


def sql(query: str, folder: Path) -> tuple[list[list[str]], float]:
    text, seconds = timed([COMMAND, "-q", "--format", "csv", "-c", query], folder)
    return list(csv.reader(io.StringIO(text)))[1:], seconds


def system_files(count: int) -> list[Path]:
    walks = (os.walk(top) for top in SYSTEM)
    paths = sorted(Path(at, name) for walk in walks for at, _, names in walk for name in names)
    plain = [path for path in paths if not path.is_symlink() and path.is_file()]
    return random.Random(1).sample([path for path in plain if os.access(path, os.R_OK)], count)


def compare_types(folder: Path, count: int) -> None:
    """Of the files in `files`."""
    names = [f"files/{number}" for number in range(count)]
    text, theirs = timed(["file", "--mime-type", "--brief", *names], folder)
    rows, ours = sql("SELECT filename, file_type(content, 'magic') FROM read_blob('files')", folder)
    found = {name: media_type for name, media_type in rows}
    pairs = [(wanted, found[name]) for name, wanted in zip(names, text.split(), strict=True)]
    others = collections.Counter(pair for pair in pairs if pair[0] != pair[1])
    share = 1 - others.total() / count
    print(f"types of {count} files: {share:.1%} agree; file {theirs:.2f} s, ours {ours:.2f} s")
    for (wanted, given), times in others.most_common(8):
        print(f"  {times} of {wanted} as {given}")


def compare_strings(folder: Path, name: str) -> None:
    size = (folder / name).stat().st_size >> 20
    for encoding, flag in [("ascii", "s"), ("utf-16le", "l")]:
        text, theirs = timed(["strings", "-a", "-t", "d", "-e", flag, name], folder)
        call = f"find_strings(content, 4, '{encoding}')"
        _, ours = sql(f"SELECT cardinality({call}) FROM read_blob('{name}')", folder)
        items = f"SELECT unnest({call}) AS s FROM read_blob('{name}')"
        rows, listed = sql(f"SELECT s['pos'], s['text'] FROM ({items})", folder)
        wanted = [line.lstrip(" ").split(" ", 1) for line in text.split("\n")[:-1]]
        assert sorted(rows) == sorted(wanted), "the strings differ"
        print(
            f"{len(rows)} equal {encoding} strings in {size} MiB of {name}: strings {theirs:.2f} s,"
            f" ours {ours:.2f} s, and {listed:.2f} s with printing them"
        )


def compare_carving(folder: Path) -> None:
    """The tests' files among 64 MiB of random bytes, and then only random bytes."""
    generator, blob, wanted = random.Random(2), bytearray(), []
    samples = sorted((ROOT / "tests" / "files" / "carved").iterdir())
    for sample in samples:
        blob += generator.randbytes((64 << 20) // len(samples))
        wanted.append([str(len(blob)), str(sample.stat().st_size)])
        blob += sample.read_bytes()
    (folder / "blob").write_bytes(blob)
    query = "SELECT f['pos'], f['length'] FROM (SELECT unnest(find_files(content)) AS f FROM {})"
    rows, ours = sql(query.format("read_blob('blob')"), folder)
    assert rows == wanted, "the files differ"
    text, theirs = timed(["binwalk", "blob"], folder)
    starts = {line.split(" ")[0] for line in text.splitlines()}
    known = sum(position in starts for position, _ in wanted)
    print(f"{len(rows)} files cut exactly in {ours:.2f} s; binwalk lists {known} in {theirs:.2f} s")

    with (folder / "blob").open("wb") as noise:
        for _ in range(1024):
            noise.write(generator.randbytes(1 << 20))
    rows, ours = sql(query.format("read_blob('blob')"), folder)
    print(f"{len(rows)} files in 1 GiB of random bytes, in {ours:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=4000, help="how many of the system's to take")
    count = parser.parse_args().files
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    csv.field_size_limit(1 << 30)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "files").mkdir()
        with (folder / "joined").open("wb") as joined:
            for number, path in enumerate(system_files(count)):
                (folder / "files" / str(number)).write_bytes(content := path.read_bytes())
                joined.write(content)
        compare_types(folder, count)
        compare_strings(folder, "joined")
        compare_carving(folder)


if __name__ == "__main__":
    main()
