#!/usr/bin/env python3
"""Find near duplicates in real text with planted edits, beside the MinHash libraries, on one core.

Needs `pip install rensa datasketch`. The text is cut into pages, and half of them get a copy in
which up to 6% of the words are changed. The truth is whether a page shares 80% of its runs of five
words with another. bytefusion is timed as a whole program that reads the text from Parquet.
"""

import argparse
import importlib
import os
import random
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

# The other scripts' checks do not ask for these.
datasketch: Any = importlib.import_module("datasketch")
rensa: Any = importlib.import_module("rensa")
arrow: Any = importlib.import_module("pyarrow")
parquet: Any = importlib.import_module("pyarrow.parquet")

COMMAND = Path(__file__).resolve().parent.parent / "target" / "release" / "bytefusion"
QUERY = """SELECT id FROM (
        SELECT id, cluster_jaccard(sketch_text(body), 0.8) OVER () AS cluster FROM 'pages.parquet')
    QUALIFY count(*) OVER (PARTITION BY cluster) > 1"""
PAGE_BYTES = 3 << 10
WORDS, SLOTS, LEAST = 5, 256, 0.8
WORD = re.compile(rb"[a-z0-9\x80-\xff]+")

Shingles = list[list[bytes]]


def planted(text: bytes) -> list[bytes]:
    draw = random.Random(1)
    pages = [text[at : at + PAGE_BYTES] for at in range(0, len(text) - PAGE_BYTES, PAGE_BYTES)]
    for page in pages[::2]:
        words, share = page.split(), draw.uniform(0, 0.06)
        pages.append(b" ".join(draw.choice(words) if draw.random() < share else w for w in words))
    draw.shuffle(pages)
    return pages


def shingles_of(page: bytes) -> list[bytes]:
    words = WORD.findall(page.lower())
    return [b" ".join(words[at : at + WORDS]) for at in range(len(words) - WORDS + 1)]


def nearest(shingles: Shingles, least: float) -> list[float]:
    """Each page's greatest overlap, if it reaches `least`. Such sets share one of their first few."""
    sets = [set(map(hash, page)) for page in shingles]
    best, lists = [0.0] * len(sets), defaultdict[int, list[int]](list)
    for page, own in enumerate(sets):
        first = sorted(own)[: int((1 - least) * len(own)) + 2]
        for other in {other for shingle in first for other in lists[shingle]}:
            overlap = len(own & sets[other]) / len(own | sets[other])
            best[page], best[other] = max(best[page], overlap), max(best[other], overlap)
        for shingle in first:
            lists[shingle].append(page)
    return best


def confirmed(hashes: list[Any], candidates: Iterable[list[int]]) -> set[int]:
    return {
        page
        for page, others in enumerate(candidates)
        if any(other != page and hashes[page].jaccard(hashes[other]) >= LEAST for other in others)
    }


def by_datasketch(shingles: Shingles) -> set[int]:
    hashes = datasketch.MinHash.bulk(shingles, num_perm=SLOTS)
    # Its candidates are confirmed, so the index is told to care more about missing one.
    index = datasketch.MinHashLSH(threshold=LEAST, num_perm=SLOTS, weights=(0.1, 0.9))
    for page, own in enumerate(hashes):
        index.insert(page, own)
    return confirmed(hashes, map(index.query, hashes))


def by_rensa(shingles: Shingles) -> set[int]:
    hashes = rensa.RMinHash.from_token_sets(shingles, num_perm=SLOTS, seed=1)
    index = rensa.RMinHashLSH(threshold=LEAST, num_perm=SLOTS, num_bands=32)
    index.insert_many(hashes)
    return confirmed(hashes, index.query_all(hashes))


def by_rensa_rho(shingles: Shingles) -> set[int]:
    """Its fastest way, with the settings of its own benchmark. It samples the shingles."""
    matrix = rensa.RMinHash.digest_matrix_from_token_sets_rho(shingles, 128, 1)
    index = rensa.RMinHashLSH(threshold=LEAST, num_perm=128, num_bands=8)
    flags = index.query_duplicate_flags_matrix_one_shot(matrix)
    return {page for page, flag in enumerate(flags) if flag}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "text", type=Path, help="a large text, such as Debian's dict-gcide unpacked"
    )
    parser.add_argument("--command", type=Path, default=COMMAND, help="the bytefusion program")
    arguments = parser.parse_args()
    pages = planted(arguments.text.read_bytes())
    start = time.perf_counter()
    shingles = [shingles_of(page) for page in pages]
    splitting = time.perf_counter() - start
    overlaps = nearest(shingles, LEAST)
    truth = {page for page, overlap in enumerate(overlaps) if overlap >= LEAST}
    clear = {page for page in truth if overlaps[page] >= 0.85}

    def report(name: str, find: Callable[[], set[int]], needs_shingles: bool) -> None:
        start = time.perf_counter()
        found = find()
        seconds = time.perf_counter() - start
        times = [seconds + splitting, seconds] if needs_shingles else [seconds]
        shares = [len(found & part) / len(part) for part in (truth, clear)]
        shares.append(len(found & truth) / len(found))
        cells = [f"{share:.3f}" for share in shares] + [f"{time:.2f}" for time in times] + [""]
        print(f"| {name} | {' | '.join(cells[:5])} |", flush=True)

    print(f"{len(pages)} pages, of which {len(truth)} have a near duplicate.\n")
    print("| | Recall | From 0.85 on | Precision | Seconds | Given the shingles |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        table = arrow.table({"id": range(len(pages)), "body": pages})
        parquet.write_table(table, Path(scratch) / "pages.parquet")
        command = [str(arguments.command.resolve()), "-q", "--format", "csv", "-c", QUERY]
        environment = os.environ | {"BYTEFUSION_DEVICE": "cpu"}

        def by_bytefusion() -> set[int]:
            output = subprocess.check_output(command, cwd=scratch, env=environment)
            return set(map(int, output.split()[1:]))

        report("bytefusion", by_bytefusion, False)
    report("rensa", lambda: by_rensa(shingles), True)
    report("rensa, rho", lambda: by_rensa_rho(shingles), True)
    report("datasketch", lambda: by_datasketch(shingles), True)


if __name__ == "__main__":
    main()
