#!/usr/bin/env python3
"""Pack the command, the tests and the benchmark for a GPU host that has no Rust.

There: tar xf bytefusion.tar.xz && bytefusion/scripts/gpu-check.sh
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What the programs read at run time.
FILES = ["README.md", "docs", "kernels/ptx", "kernels/src", "scripts/gpu-check.sh", "sql"]
FILES += ["tests/files", "tests/parquet", "tests/promises.txt", "tests/slt"]

# By Cargo's name for the target, and whether it is built as a test.
PROGRAMS = {
    ("bytefusion", False): "bytefusion",
    ("kernels", True): "test-kernels",
    ("sql", True): "test-sql",
    ("command", True): "test-command",
    ("speed", True): "bench",
}


def build() -> dict[str, Path]:
    command = ["cargo", "build", "--release", "--all-targets", "--features=faults"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    programs = {}
    for message in map(json.loads, output.splitlines()):
        if message.get("executable"):
            name = PROGRAMS.get((message["target"]["name"], message["profile"]["test"]))
            if name:
                programs[name] = Path(message["executable"])
    return programs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="outside test data to take along, with `ent`")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS.values(), help="these programs alone")
    arguments = parser.parse_args()

    programs = build()
    archive = ROOT / "bundle" / "bytefusion.tar.xz"
    archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch) / "bytefusion"
        (top / "bin").mkdir(parents=True)
        subprocess.run(["cp", "-r", "--parents", *FILES, top], cwd=ROOT, check=True)
        if arguments.data:
            subprocess.run(
                ["cp", "-r", "--no-preserve=mode", arguments.data, top / "data"], check=True
            )
            shutil.copy(shutil.which("ent") or "ent", top / "bin")
        for name in arguments.only or PROGRAMS.values():
            subprocess.run(["strip", "-o", top / "bin" / name, programs[name]], check=True)
        # The programs share most of their code, which a window this wide finds.
        xz = "xz --lzma2=preset=1,dict=256MiB"
        subprocess.run(["tar", "-I", xz, "-cf", archive, "-C", scratch, top.name], check=True)
    print(f"{archive}: {archive.stat().st_size >> 20} MiB")


if __name__ == "__main__":
    main()
