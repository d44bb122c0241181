#!/usr/bin/env python3
"""Write tests/files/: small files of each carved format, and archives, each by a real tool.

It needs Pillow, and Debian's binutils, bzip2, cpio, libarchive-tools, lz4, openssl, p7zip-full,
qpdf, sqlite3, squashfs-tools, u-boot-tools, xz-utils, zip and zstd.
"""

import os
import random
import shutil
import subprocess
import tempfile
import warnings
import zipfile
import zlib
from pathlib import Path

from PIL import Image

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "files"

# 2020-02-03 04:05:06 UTC.
MODIFIED = 1_580_702_706

PROGRAM = '.globl _start\n_start: ret\n.data\n.ascii "hello"\n.bss\n.space 100000\n'

# Each command writes $o. A name's ending tells the tests its type.
CARVED = {
    "named.gz": "gzip -c text > $o",
    "series.gz": "(gzip -n < text; gzip -n < noise) > $o",
    "plain.zst": "zstd -q text -o $o",
    "unchecked.zst": "zstd -q --no-check < text > $o",
    "plain.lz4": "lz4 -q text $o",
    "checked.lz4": "lz4 -q -BX -BD -B4 --content-size text $o",
    "plain.xz": "xz < text > $o",
    "plain.lzma": "xz -F lzma < text > $o",
    "router.lzma": "xz -F lzma --lzma1=lc=1,lp=2,pb=2,dict=3MiB < text > $o",
    "blocks.bz2": "yes 'of four blocks' | head -c 350000 | bzip2 -1 > $o",
    "series.bz2": "(bzip2 < text; bzip2 < noise) > $o",
    "gnu.tar": "tar -cf $o --format=gnu text plain.png",
    "pax.tar": "bsdtar -cf $o --format=pax text plain.png",
    "binary.cpio": "ls text plain.png | cpio --quiet -o > $o",
    "portable.cpio": "ls text plain.png | cpio --quiet -o -H odc > $o",
    "new.cpio": "ls text plain.png | cpio --quiet -o -H newc > $o",
    "summed.cpio": "ls text plain.png | cpio --quiet -o -H crc > $o",
    "plain.squashfs": "mksquashfs text plain.png $o -quiet -no-progress",
    "plain.uimage": "mkimage -A arm -O linux -T kernel -C none -n test -d text $o",
    "stored.zip": "zip -q -0 $o plain.png text && echo 'a comment' | zip -q -z $o",
    "streamed.zip": "zip -q - text plain.png | cat > $o",
    "wide.zip": "zip -q -fz $o text plain.png",
    "linked.elf": "as program.s -o linked.o && ld -n linked.o -o $o",
    "moving.elf": "ld -pie -s -z max-page-size=16 -z noseparate-code linked.o -o $o",
    "shared.elf": "ld -shared -s -z max-page-size=16 -z noseparate-code linked.o -o $o",
    "narrow.elf": "as --32 program.s -o $o",
    "big-endian.elf": "objcopy -I binary -O elf64-big text $o",
    "symbols.exe": "as program.s -o pe.o && ld -m i386pep -e _start pe.o -o $o",
    "narrow.exe": "as --32 program.s -o pe.o && ld -m i386pe -s -e _start pe.o -o $o",
    "plain.sqlite": "sqlite3 $o 'PRAGMA page_size = 512'"
    " \"CREATE TABLE t AS SELECT readfile('plain.png')\"",
    "linear.pdf": "qpdf --linearize --object-streams=generate plain.pdf $o",
    "attachment.pdf": "qpdf plain.pdf --compress-streams=n --add-attachment updated.pdf -- $o",
    "certificate.pem": "openssl req -x509 -newkey ed25519 -nodes -keyout key -subj /CN=a -out $o",
    "crlf.pem": "openssl pkey -in key -pubout | sed 's/$/\\r/' > $o",
}

# Each holds the folder `tree`, but for the last few.
ARCHIVES = {
    "plain.zip": "zip -q -r -y $o tree",
    "streamed.zip": "zip -q -r -y - tree | cat > $o",
    "wide.zip": "zip -q -r -y -fz $o tree",
    "bzip2.zip": "zip -q -r -y -Z bzip2 $o tree",
    "deflate64.zip": "7z a -snl -mm=Deflate64 $o tree",
    "lzma.zip": "7z a -snl -mm=LZMA $o tree",
    "padded.zip": "bsdtar --format=zip -cf - tree | cat > $o",
    "script.zip": "(echo '#!/bin/sh'; zip -q -r -y - tree) | cat > $o",
    "gnu.tar": "tar -cf $o --format=gnu tree",
    "pax.tar.gz": "tar -czf $o --format=pax tree",
    "padded.tar.gz": "bsdtar -czf - tree | cat > $o",
    "gnu.tar.bz2": "tar -cjf $o tree",
    "gnu.tar.xz": "tar -cJf $o tree",
    "gnu.tar.zst": "tar -c --zstd -f $o tree",
    "gnu.tar.lz4": "tar -c tree | lz4 -q > $o",
    "joined.tar.gz": "(tar -cz tree/text; tar -cz --exclude=text tree) > $o",
    "other/encrypted.zip": "zip -q -P secret $o text && zip -q $o noise",
    "other/aes.zip": "7z a -psecret -mem=AES256 $o text",
    "other/old.tar.gz": "tar -czf $o --format=v7 text",
    "other/latin.tar.gz": "tar -czf $o caf*",
    "other/latin.zip": "LC_ALL=C zip -q -X $o caf*",
    "other/sparse-gnu.tar.gz": "tar -czSf $o --format=gnu holes text",
    "other/sparse-pax.tar.gz": "tar -czSf $o --format=pax holes text",
    "other/sparse-old.tar.gz": "tar -czSf $o --format=pax --sparse-version=0.1 holes",
}


def write_inputs() -> None:
    """Into the current folder."""
    noise = random.Random(1).randbytes(768)
    text = "".join(f"line {number}\n" for number in range(200)).encode()
    files = {"text": text, "noise": noise, "program.s": PROGRAM.encode(), "caf\udc82": b"au lait"}
    files |= {"tree/text": text, "tree/empty": b"", f"tree/{'long' * 40}/naïve.txt": b"deep"}
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
        os.utime(name, (MODIFIED, MODIFIED))
    Path("tree/link").symlink_to("text")
    with open("holes", "wb") as holes:
        for part in range(30):
            holes.seek(part * 65536)
            holes.write(b"x")
        holes.truncate(2 << 20)

    picture = Image.frombytes("RGB", (16, 16), noise)
    for name in ["plain.png", "plain.jpg", "plain.pdf", "updated.pdf"]:
        picture.save(name)
    picture.save("updated.pdf", append=True)
    thumbnail = b"Exif\0\0" + Path("plain.jpg").read_bytes()
    picture.resize((32, 32)).save(
        "progressive.jpg", progressive=True, restart_marker_blocks=1, exif=thumbnail
    )
    picture.save("moving.gif", save_all=True, append_images=[picture.rotate(90)], loop=0)
    Path("plain.zlib").write_bytes(zlib.compress(text))


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs()
        for folder, commands in {"carved": CARVED, "archives": ARCHIVES}.items():
            for name, command in commands.items():
                path = FOLDER / folder / name
                path.parent.mkdir(parents=True, exist_ok=True)
                variables = os.environ | {"o": str(path), "TZ": "UTC", "LC_ALL": "C.UTF-8"}
                subprocess.run(
                    command, shell=True, check=True, env=variables, stdout=subprocess.DEVNULL
                )
                path.chmod(0o644)
        for ending in ["png", "jpg", "gif", "pdf", "zlib"]:
            for path in Path().glob(f"*.{ending}"):
                shutil.copy(path, FOLDER / "carved")
    with zipfile.ZipFile(FOLDER / "archives/other/twice.zip", "w") as archive:
        warnings.simplefilter("ignore")
        for content in ["first", "second"]:
            archive.writestr(zipfile.ZipInfo("same", (2001, 2, 3, 4, 5, 6)), content)


if __name__ == "__main__":
    main()
