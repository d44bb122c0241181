#!/usr/bin/env python3
"""Check that the project works from its packages, outside the checkout. Publishes nothing.

It packages the crates, installs the committed command with `cargo install --git`, and builds an
app on the packaged library. Both must give the same rows for the main job.
"""

import argparse
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Reusing the checkout's compiled dependencies saves most of the time.
TARGET = ROOT / "target"

METADATA = ["description", "license", "readme", "keywords", "categories", "rust_version"]

# The most that crates.io takes.
MAX_BYTES = 10 << 20

LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)

APP_MANIFEST = """
[package]
name = "app"
version = "0.0.0"
edition = "2024"

[dependencies]
bytefusion = {{ path = "../{bytefusion}" }}
tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}

[dependencies.datafusion]
version = "55"
default-features = false
features = ["nested_expressions", "parquet", "sql"]

[patch.crates-io]
bytefusion-kernels = {{ path = "../{bytefusion-kernels}" }}

[profile.dev]
debug = false
"""

APP = r"""
use datafusion::arrow::csv::Writer;
use datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> datafusion::error::Result<()> {
    let ctx = SessionContext::new().enable_url_table();
    bytefusion::register_all(&ctx)?;
    for sql in std::fs::read_to_string("sql/triage.sql")?.split_terminator(";\n") {
        let mut csv = Writer::new(std::io::stdout());
        ctx.sql(sql).await?.collect().await?.iter().try_for_each(|batch| csv.write(batch))?;
    }
    Ok(())
}
"""


def run(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def require(holds: object, message: str) -> None:
    if not holds:
        raise SystemExit(message)


def check_links(page: Path) -> None:
    for path, anchor in LINK.findall(page.read_text()):
        target = page.parent / path if path else page
        require(target.exists(), f"{page} links to {path}, which is not in its package")
        if anchor:
            headings = HEADING.findall(target.read_text())
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            require(anchor in anchors, f"{page} links to #{anchor}, which {target.name} lacks")


def unpack_packages(scratch: Path) -> dict[str, str]:
    """Gives each crate's folder."""
    crates = json.loads(run(ROOT, "cargo", "metadata", "--no-deps", "--format-version=1"))
    crates = [crate for crate in crates["packages"] if crate["publish"] != []]
    chosen = [f"--package={crate['name']}" for crate in crates]
    flags = ["--allow-dirty", "--locked", "--no-verify", f"--target-dir={scratch}"]
    run(ROOT, "cargo", "package", *flags, *chosen)
    folders = {crate["name"]: f"{crate['name']}-{crate['version']}" for crate in crates}
    for crate in crates:
        name, folder = crate["name"], folders[crate["name"]]
        archive = scratch / "package" / f"{folder}.crate"
        require(archive.stat().st_size < MAX_BYTES, f"{name} is too large")
        with tarfile.open(archive) as package:
            package.extractall(scratch, filter="data")
        for key in METADATA:
            require(crate[key], f"{name} has no {key}")
        require((scratch / folder / "LICENSE").is_file(), f"{name} has no LICENSE")
        for page in (scratch / folder).rglob("*.md"):
            check_links(page)

    # The wheel shows its README and has no other page.
    check_links(Path(shutil.copy(ROOT / "hosts/python/README.md", scratch)))

    kernels = scratch / folders["bytefusion-kernels"]
    for path in [*ROOT.glob("kernels/ptx/*"), *ROOT.glob("kernels/src/**/*")]:
        needed = path.relative_to(ROOT / "kernels")
        require((kernels / needed).exists(), f"the kernels' package lacks {needed}")
    return folders


def rows_of_command(scratch: Path) -> str:
    source = ["--git", ROOT.as_uri(), "--rev", run(ROOT, "git", "rev-parse", "HEAD").strip()]
    places: list[str | Path] = ["--root", scratch, "--target-dir", TARGET]
    # Cargo would take our crates' builds from the checkout for those from git, and the reverse.
    run(ROOT, "cargo", "clean", "--workspace")
    try:
        run(scratch, "cargo", "install", "--locked", "--debug", *source, *places, "bytefusion-cli")
    finally:
        run(ROOT, "cargo", "clean", "--workspace")
    return run(scratch, scratch / "bin/bytefusion", "-q", "--format=csv", "-f", "sql/triage.sql")


def rows_of_app(scratch: Path, folders: dict[str, str]) -> str:
    app = scratch / "app"
    (app / "src").mkdir(parents=True)
    (app / "Cargo.toml").write_text(APP_MANIFEST.format_map(folders))
    (app / "src/main.rs").write_text(APP)
    shutil.copy(ROOT / "Cargo.lock", app)
    manifest = app / "Cargo.toml"
    return run(scratch, "cargo", "run", "--manifest-path", manifest, "--target-dir", TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-build", action="store_true", help="check only what the packages hold")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folders = unpack_packages(scratch)
        print("packaged", *folders.values())
        if not arguments.no_build:
            shutil.copytree(ROOT / "sql", scratch / "sql")
            command, app = rows_of_command(scratch), rows_of_app(scratch, folders)
            require("windows-1252" in command, f"the command missed the legacy text:\n{command}")
            require(app == command, f"the app gives\n{app}\nand the command\n{command}")
            print("the installed command and the app agree on sql/triage.sql")


if __name__ == "__main__":
    main()
