"""Runs clang-tidy on GCC's and nvcc's compile commands, and remembers which inputs were clean."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

ROOT = Path.cwd()


def standard_library_flags(compiler: Path) -> list[str]:
    """Makes Clang read the same standard library as the build's GCC."""
    report = subprocess.run([compiler, "-E", "-v", "-xc++", os.devnull], capture_output=True, text=True, check=True)
    listing = report.stderr.partition("<...> search starts here:")[2].partition("End of search list.")[0]
    folders = [Path(line.strip()).resolve() for line in listing.strip().splitlines()]
    flags = ["-nostdlibinc"]
    # GCC's built-in headers come last, for what Clang has no version of, such as omp.h.
    for folder in sorted(folders, key=lambda folder: "gcc" in folder.parts):
        flags += ["-stdlib++-isystem" if "c++" in folder.parts else "-idirafter", str(folder)]
    return flags


def clang_flags(command: str) -> list[str]:
    """The part of a compile command that decides what the source means."""
    words = shlex.split(command)
    flags = []
    for before, word in pairwise(words):
        if before == "-isystem":
            flags += [before, word]
        elif word.startswith(("-D", "-I", "-m", "-std=", "-fopenmp")):
            flags.append(word)
    if Path(words[0]).name == "nvcc":
        toolkit = Path(words[0]).parents[1]
        flags += ["-xcuda", "--cuda-host-only", "-nocudalib", f"--cuda-path={toolkit}", "-Wno-unknown-cuda-version"]
    return flags


def sources_to_check(files: list[Path], compiled: list[Path]) -> list[Path]:
    """The given sources, and for each given header a source that includes it, unless one of those does."""
    texts = {source: source.read_text() for source in compiled}
    chosen = [file for file in files if file in texts]
    for header in (file for file in files if file.suffix in (".hpp", ".cuh")):
        spelling = str(header).removeprefix("src/")
        users = [source for source in compiled if spelling in texts[source]]
        if users and not set(users) & set(chosen):
            chosen.append(header.with_suffix(".cpp") if header.with_suffix(".cpp") in users else users[0])
    return chosen


@dataclass(frozen=True)
class Tidy:
    tools: Path
    cache: Path

    def key(self, source: Path, flags: list[str]) -> str:
        """A hash of all that the verdict depends on, the same in any checkout. Comments count, because of NOLINT."""
        parts = [
            subprocess.run(command, capture_output=True, check=False).stdout
            for command in (
                [str(self.tools / "clang-22"), "-E", "-frewrite-includes", *flags, str(ROOT / source)],
                [str(self.tools / "clang-22"), "-dumpversion"],
                [str(self.tools / "clang-tidy"), "--dump-config", str(source), "--"],
            )
        ]
        everything = b"\0".join([*parts, shlex.join([*flags, str(source)]).encode(), source.read_bytes()])
        return hashlib.sha256(everything.replace(bytes(ROOT), b"")).hexdigest()

    def is_clean(self, source: Path, flags: list[str]) -> bool:
        verdict = self.cache / self.key(source, flags)
        if verdict.exists():
            return True
        command = [str(self.tools / "clang-tidy"), "--quiet", str(ROOT / source), "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
            return False
        verdict.touch()
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="the folder with clang-tidy")
    parser.add_argument("--compiler", type=Path, required=True, help="the GCC of the build")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("files", nargs="+", type=Path, help="relative to the checkout, which is the current folder")
    args = parser.parse_args()

    commands = {
        Path(os.path.relpath(entry["file"])): entry["command"]
        for entry in json.loads(Path("build/compile_commands.json").read_text())
    }
    if left_out := [str(file) for file in args.files if file.suffix in (".cpp", ".cu") and file not in commands]:
        print("Not checked, because this build does not compile them:", *left_out)

    args.cache.mkdir(parents=True, exist_ok=True)
    tidy = Tidy(args.tools, args.cache)
    library = standard_library_flags(args.compiler)
    sources = sources_to_check(args.files, sorted(commands))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda source: tidy.is_clean(source, clang_flags(commands[source]) + library), sources))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
