#!/usr/bin/env python3
"""Compile the CUDA kernels to the committed PTX, or check that it is fresh.

Each module is also assembled for several generations of cards, as their drivers would, and any
warning fails. Needs no GPU and no CUDA toolkit, only the packages in scripts/requirements.txt.
"""

import argparse
import ctypes
import importlib.metadata
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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

PTXAS_PACKAGE = "nvidia-cuda-nvcc-cu12"
CAPABILITIES = [75, 86, 89, 90, 120]
TARGET = re.compile(rb"^\.target sm_(\d+)", re.MULTILINE)

# Every card's multiprocessor has this many registers, which threads get in eights. They differ in
# the threads that they can hold, from this many up.
REGISTERS = 1 << 16
FEWEST_THREADS = 1024
LAUNCH_BOUNDS = re.compile(rb"(\.maxntid (\d+), 1, 1\n)\.minnctapersm (\d+)")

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


def portable(bounds: re.Match[bytes]) -> bytes:
    """Turns launch bounds that some card cannot meet into the limit on registers that they imply.

    The NVRTC that old drivers need has no `__maxnreg__` to say so in the source.
    """
    threads = int(bounds[2]) * int(bounds[3])
    if threads <= FEWEST_THREADS:
        return bounds[0]
    return b"%s.maxnreg %d" % (bounds[1], REGISTERS // threads // 8 * 8)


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
    return LAUNCH_BOUNDS.sub(portable, ptx)


def complaints_of_ptxas(module: Path, capability: int) -> str:
    package = importlib.metadata.distribution(PTXAS_PACKAGE)
    ptxas = str(package.locate_file("nvidia/cuda_nvcc/bin/ptxas"))
    command = [ptxas, f"--gpu-name=sm_{capability}", f"--output-file={os.devnull}", str(module)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode or result.stderr:
        return f"{module.name} does not assemble cleanly for sm_{capability}:\n{result.stderr}"
    return ""


def assemble(modules: dict[Path, bytes]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [
            pool.submit(complaints_of_ptxas, module, capability)
            for module, ptx in modules.items()
            for capability in CAPABILITIES
            if capability >= int(TARGET.findall(ptx)[0])
        ]
    if complaints := "".join(run.result() for run in runs):
        sys.exit(complaints)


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
    assemble(fresh)
    print(f"{len(fresh)} modules, {len(stale)} updated")


if __name__ == "__main__":
    main()
