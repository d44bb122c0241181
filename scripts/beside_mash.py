#!/usr/bin/env python3
"""Compare sketch_ani and the speed of sketching with Mash, on a folder of gzipped genomes.

Needs `mash` on the path. Debian's ragout-examples has genomes in /usr/share/doc/ragout/examples.
"""

import argparse
import csv
import gzip
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

COMMAND = Path(__file__).resolve().parent.parent / "target" / "release" / "bytefusion"
SKETCH = "SELECT filename, sketch_dna_agg(sequence) AS s FROM read_fasta('.') GROUP BY filename"
PAIRS = f"""WITH t AS ({SKETCH})
    SELECT a.filename, b.filename, sketch_ani(a.s, b.s)
    FROM t a JOIN t b ON a.filename < b.filename"""
# The defaults of sketch_dna.
MASH_SKETCH = ["mash", "sketch", "-k", "25", "-s", "2048", "-o"]
RUNS = 5


def run(command: list[str], folder: Path) -> str:
    environment = os.environ | {"BYTEFUSION_DEVICE": "cpu"}
    done = subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    )
    return done.stdout


def seconds(command: list[str], folder: Path) -> float:
    def once() -> float:
        start = time.perf_counter()
        run(command, folder)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(RUNS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genomes", type=Path, help="searched for *.fasta.gz")
    parser.add_argument("--command", type=Path, default=COMMAND, help="the bytefusion program")
    arguments = parser.parse_args()
    ours = [str(arguments.command.resolve()), "-q", "--format", "csv", "-c"]
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    with tempfile.TemporaryDirectory() as scratch:
        folder, index = Path(scratch) / "genomes", str(Path(scratch) / "index.msh")
        folder.mkdir()
        species = {}
        for path in sorted(arguments.genomes.rglob("*.fasta.gz")):
            (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
            species[path.stem] = path.relative_to(arguments.genomes).parts[0]

        size = sum((folder / name).stat().st_size for name in species) / 1e6
        theirs = seconds([*MASH_SKETCH, index, *species], folder)
        own = seconds([*ours, SKETCH], folder)
        print(f"{len(species)} files, {size:.0f} MB, whole programs on one core:")
        print(
            f"mash {size / theirs:.0f} MB/s, bytefusion {size / own:.0f}, {theirs / own:.1f} times\n"
        )

        distances = run(["mash", "dist", index, index], folder).splitlines()
        mash = {(a, b): 1 - float(distance) for a, b, distance, *_ in map(str.split, distances)}
        groups: dict[str, list[tuple[float, float]]] = {}
        for a, b, ani in list(csv.reader(run([*ours, PAIRS], folder).splitlines()))[1:]:
            a, b = Path(a).name, Path(b).name
            group = species[a] if species[a] == species[b] else "different species"
            groups.setdefault(group, []).append((float(ani), mash[a, b]))

    print("| Genomes | Pairs | `sketch_ani` | 1 - Mash distance | Largest difference |")
    print("|---|--:|--:|--:|--:|")
    for group, pairs in sorted(groups.items()):
        spans = [f"{min(values):.4f} to {max(values):.4f}" for values in zip(*pairs, strict=True)]
        largest = max(abs(ani - other) for ani, other in pairs)
        print(f"| {group} | {len(pairs)} | {spans[0]} | {spans[1]} | {largest:.4f} |")


if __name__ == "__main__":
    main()
