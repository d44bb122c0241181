#!/usr/bin/env python3
"""Pack the programs, the wheel, their tests and the benchmark for a GPU host that has no Rust.

The wheel needs maturin here. There: tar xf bytefusion.tar.xz && bytefusion/scripts/gpu-check.sh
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
FILES += ["hosts/python/README.md", "hosts/python/pyproject.toml", "hosts/python/tests"]

WHEEL = "wheel"

# By Cargo's name for the target, and whether it is built as a test.
PROGRAMS = {
    ("bytefusion", False): "bytefusion",
    ("kernels", True): "test-kernels",
    ("sql", True): "test-sql",
    ("command", True): "test-command",
    ("bytefusion-ballista", False): "bytefusion-ballista",
    ("cluster", True): "test-cluster",
    ("speed", True): "bench",
}


def build() -> dict[str, Path]:
    command = ["cargo", "build", "--release", "--features=faults", "--bins", "--bench=speed"]
    command += ["--workspace", "--exclude=bytefusion-python"]
    command += [f"--test={name}" for name, is_test in PROGRAMS if is_test and name != "speed"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    programs = {}
    for message in map(json.loads, output.splitlines()):
        if message.get("executable"):
            name = PROGRAMS.get((message["target"]["name"], message["profile"]["test"]))
            if name:
                programs[name] = Path(message["executable"])
    return programs


def unpack_wheel(scratch: Path, folder: Path) -> None:
    command = ["maturin", "build", "--release", "--manifest-path=hosts/python/Cargo.toml"]
    subprocess.run([*command, "--out", scratch], cwd=ROOT, check=True)
    shutil.unpack_archive(next(scratch.glob("*.whl")), folder, "zip")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="outside test data to take along, with `ent`")
    parts = [*PROGRAMS.values(), WHEEL]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="these alone")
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
        for name in arguments.only:
            if name == WHEEL:
                unpack_wheel(Path(scratch), top / "python")
            else:
                shutil.copy(programs[name], top / "bin" / name)
        # The programs share most of their code, which a window this wide finds.
        xz = "xz --lzma2=preset=1,dict=256MiB"
        subprocess.run(["tar", "-I", xz, "-cf", archive, "-C", scratch, top.name], check=True)
    print(f"{archive}: {archive.stat().st_size >> 20} MiB")


if __name__ == "__main__":
    main()
