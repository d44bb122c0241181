#!/usr/bin/env python3
"""Compile the CUDA kernels to the committed PTX, or check that it is fresh.

Needs no GPU and no CUDA toolkit, only the NVRTC in scripts/requirements.txt.
"""

import argparse
import ctypes
import importlib.metadata
import re
import sys
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
SOURCES = KERNELS / "src"
PTX = KERNELS / "ptx"

# A driver loads PTX only from a compiler that is no newer than itself.
NVRTC_PACKAGE = "nvidia-cuda-nvrtc-cu12"
NVRTC_VERSION = "12.2.140"

# A file whose kernels only newer cards are given says so with a constant.
LEAST_CAPABILITY = b"75"
OWN_CAPABILITY = re.compile(rb"constexpr u32 LEAST_CAPABILITY = (\d+);")

OPTIONS = [
    b"--std=c++17",
    b"--device-int128",
    # A fused multiply-add rounds once where the CPU rounds twice.
    b"--fmad=false",
]


def load_nvrtc() -> ctypes.CDLL:
    try:
        package = importlib.metadata.distribution(NVRTC_PACKAGE)
    except importlib.metadata.PackageNotFoundError:
        sys.exit("NVRTC is missing: pip install -r scripts/requirements.txt")
    if package.version != NVRTC_VERSION:
        sys.exit(f"{NVRTC_PACKAGE} is {package.version}, but the PTX needs {NVRTC_VERSION}")
    return ctypes.CDLL(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))


def strings(items: list[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(items))(*items)


def read_text(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    return text.value


def compile_to_ptx(nvrtc: ctypes.CDLL, source: Path) -> bytes:
    """Headers are passed by their relative names, so the checkout's path leaves no trace."""
    headers = sorted(SOURCES.rglob("*.cuh"))
    own = OWN_CAPABILITY.search(source.read_bytes())
    options = [b"--gpu-architecture=compute_" + (own[1] if own else LEAST_CAPABILITY), *OPTIONS]
    program = ctypes.c_void_p()
    failed = nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        source.read_bytes(),
        source.name.encode(),
        len(headers),
        strings([header.read_bytes() for header in headers]),
        strings([header.relative_to(SOURCES).as_posix().encode() for header in headers]),
    ) or nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
    log = read_text(nvrtc, program, "ProgramLog").decode().strip()
    if failed or log:
        sys.exit(f"{source.name} does not compile cleanly:\n{log}")
    ptx = read_text(nvrtc, program, "PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if b".extern .func" in ptx:
        sys.exit(f"{source.name} calls a function that is not defined, so no driver would load it")
    return ptx


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the PTX is stale")
    check = parser.parse_args().check

    nvrtc = load_nvrtc()
    fresh = {
        PTX / f"{source.stem}.ptx": compile_to_ptx(nvrtc, source)
        for source in sorted(SOURCES.rglob("*.cu"))
    }
    stored = {path: path.read_bytes() for path in PTX.glob("*.ptx")}
    stale = sorted(path for path in fresh | stored if fresh.get(path) != stored.get(path))
    if check and stale:
        sys.exit(f"stale PTX, run scripts/ptx.py: {', '.join(path.name for path in stale)}")
    for path in stale:
        if path in fresh:
            path.write_bytes(fresh[path])
        else:
            path.unlink()
    print(f"{len(fresh)} modules, {len(stale)} updated")


if __name__ == "__main__":
    main()
