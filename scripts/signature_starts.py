#!/usr/bin/env python3
"""Write a quick test that rules out all signatures of the file-format crate for most values."""

import argparse
import ast
import json
import re
import subprocess
import textwrap
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "kernels/src/bytes/file_type/starts.rs"

# All parts of a signature must match, so its first is enough.
FIRST_PART = re.compile(r'value =\s+(b"(?:[^"\\]|\\.)*")(?:\s+offset = (\d+))?')

HEAD = """\
// Made by scripts/signature_starts.py.

/// Whether the value has the first two bytes of any signature of the crate, in their place.
#[rustfmt::skip]
pub(super) fn may_have_signature(value: &[u8]) -> bool {
    let at = |offset: usize| value.get(offset..).unwrap_or_default();
"""


def signatures() -> str:
    command = [
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    (crate,) = (crate for crate in json.loads(output)["packages"] if crate["name"] == "file-format")
    return Path(crate["manifest_path"]).with_name("src").joinpath("signatures.rs").read_text()


def listing(source: str) -> str:
    parts = FIRST_PART.findall(source)
    if len(parts) != source.count("value ="):
        raise SystemExit("the crate writes some signatures in a new way")
    starts: dict[int, set[bytes]] = defaultdict(set)
    for literal, offset in parts:
        # Rust has no octal escapes.
        in_python = re.sub(r"\\.", lambda found: found[0].replace("0", "x00"), literal)
        starts[int(offset or 0)].add(ast.literal_eval(in_python)[:2])
    tests = []
    for offset, found in sorted(starts.items()):
        shortest = sorted(start for start in found if len(start) == 1 or start[:1] not in found)
        patterns = " | ".join(f"[{','.join(map(str, start))},..]" for start in shortest)
        tests.append("\n        ".join(textwrap.wrap(f"matches!(at({offset}), {patterns})", 90)))
    return HEAD + "    " + "\n    || ".join(tests) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the file is stale")
    if not parser.parse_args().check:
        OUTPUT.write_text(listing(signatures()))
    elif OUTPUT.read_text() != listing(signatures()):
        raise SystemExit(f"{OUTPUT.name} is stale; run scripts/signature_starts.py")


if __name__ == "__main__":
    main()
