"""Runs clang-tidy on GCC's and nvcc's compile commands, and remembers which inputs were clean."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise
from pathlib import Path

ROOT = Path.cwd()
CONFIG = ROOT / ".clang-tidy"
BATCH = 40
WITH_LIBTORCH = ("adapters/libtorch", "examples/libtorch", "tests/package/libtorch")
INCLUDE = re.compile(r'#include (<|".*\.(hpp|cuh|h)")')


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


def compile_commands() -> dict[Path, str]:
    """Each source's own, or that of the unity file which includes it."""
    commands: dict[Path, str] = {}
    for entry in json.loads(Path("build/compile_commands.json").read_text()):
        file = Path(entry["file"])
        united = re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE) if file.parent.name == "Unity" else []
        commands |= {Path(os.path.relpath(source)): entry["command"] for source in united or [str(file)]}
    return commands


def libtorch_commands(commands: dict[Path, str], headers: Path) -> dict[Path, str]:
    """Sources that use LibTorch are compiled in other projects. They are checked as a test, with its headers."""
    test = next(command for source, command in commands.items() if source.is_relative_to("tests/system/harness"))
    folders = ["-isystem", str(headers), "-isystem", str(headers / "torch/csrc/api/include")]
    command = f"{test} {shlex.join([*folders, f'-I{ROOT}/adapters/libtorch'])}"
    return {source: command for folder in WITH_LIBTORCH for source in Path(folder).glob("*.cpp")}


def python_commands(commands: dict[Path, str], environment: Path) -> dict[Path, str]:
    """The module is compiled for the wheel. It is checked as cli/ is, with Python's and nanobind's headers."""
    cli = commands[Path("cli/main.cpp")]
    (python,) = environment.glob("include/python3*")
    nanobind = environment / "lib" / python.name / "site-packages/nanobind/include"
    command = f"{cli} {shlex.join(['-isystem', str(python), '-isystem', str(nanobind)])}"
    return dict.fromkeys(Path("python/native").glob("*.cpp"), command)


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


@cache
def includes_of(file: Path, folders: tuple[Path, ...]) -> list[Path]:
    names = re.findall(r'^#include [<"](.*)[>"]', file.read_text(), re.MULTILINE)
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def with_own_headers(source: Path, flags: list[str]) -> set[Path]:
    """A source and the files of the checkout that it includes, directly or not, the generated ones among them."""
    paths = (Path(flag.removeprefix("-I")) for flag in flags)
    folders = (source.parent, *(path for path in paths if path.is_relative_to(ROOT)))
    found, waiting = set(), [source]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += includes_of(file, folders)
    return found


def joined(sources: Sequence[Path]) -> list[tuple[Path, str]]:
    """The lines of several sources as one, each with its source, less the includes that an earlier source has."""
    lines: list[tuple[Path, str]] = []
    for source in sources:
        included = {line for _, line in lines if INCLUDE.match(line)}
        lines += [(source, line) for line in source.read_text().splitlines() if line not in included]
    return lines


def batches(sources: list[Path], commands: dict[Path, str], flags: dict[Path, list[str]]) -> list[list[Path]]:
    """Neighbours of one target with the same flags. A file of Highway's includes itself, and so stays alone."""
    groups = defaultdict(list)
    for source in sorted(sources):
        alone = "HWY_TARGET_INCLUDE" in source.read_text()
        target = commands[source].partition(" -o ")[2].partition(".dir/")[0]
        groups[source if alone else target, *flags[source]].append(source)
    cut = [group[i : i + BATCH] for group in groups.values() for i in range(0, len(group), BATCH)]
    return sorted(cut, key=len, reverse=True)  # So that no core is left with a long one at the end.


@dataclass(frozen=True)
class Tidy:
    tools: Path
    environments: list[Path]
    flags: dict[Path, list[str]]

    @cached_property
    def setup(self) -> bytes:
        """The checks, and the installed packages, which stand for all headers that are not ours."""
        packages = sorted(record.name for prefix in self.environments for record in prefix.glob("conda-meta/*.json"))
        return CONFIG.read_bytes() + " ".join(packages).encode()

    def key(self, source: Path) -> str:
        """A hash of all that the verdict depends on, the same in any checkout. Comments count, because of NOLINT."""
        flags = self.flags[source]
        texts = [file.read_bytes() for file in sorted(with_own_headers(ROOT / source, flags))]
        everything = b"\0".join([self.setup, shlex.join([*flags, str(source)]).encode(), *texts])
        return hashlib.sha256(everything.replace(bytes(ROOT), b"")).hexdigest()

    def findings(self, file: Path, flags: list[str]) -> str:
        command = [str(self.tools / "clang-tidy"), "--quiet", f"--config-file={CONFIG}", str(file), "--", *flags]
        result = subprocess.run([*command, "-ferror-limit=0"], capture_output=True, text=True, check=False)
        return "" if result.returncode == 0 else result.stdout or result.stderr or f"{file}: clang-tidy failed\n"

    def clean_among(self, sources: list[Path]) -> list[Path]:
        """Most of the time goes to headers, so sources are first tried as one. Only a source alone is ever blamed."""
        if len(sources) <= 1:
            found = "".join(self.findings(ROOT / source, self.flags[source]) for source in sources)
            print(found, end="", flush=True)
            return [] if found else sources
        lines = joined(sources)
        with tempfile.NamedTemporaryFile("w", suffix=sources[0].suffix) as file:
            file.writelines(f"{line}\n" for _, line in lines)
            file.flush()
            folders = sorted({f"-iquote{ROOT / source.parent}" for source in sources})
            found = self.findings(Path(file.name), [*self.flags[sources[0]], *folders])
        if not found:
            return sources
        places = re.findall(rf"^{re.escape(file.name)}:(\d+):\d+: error", found, re.MULTILINE)
        suspects = sorted({lines[int(place) - 1][0] for place in places}) or sources
        others = [source for source in sources if source not in suspects]
        clean = [source for suspect in suspects for source in self.clean_among([suspect])]
        if len(clean) == len(suspects):
            print(f"Clean sources clash when checked as one, which costs time: {found.splitlines()[0]}")
        return clean + self.clean_among(others)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="the folder with clang-tidy")
    parser.add_argument("--compiler", type=Path, required=True, help="the GCC of the build")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--libtorch", type=Path, required=True, help="the folder with LibTorch's headers")
    parser.add_argument("--python", type=Path, required=True, help="an environment with Python and nanobind")
    parser.add_argument("files", nargs="+", type=Path, help="relative to the checkout, which is the current folder")
    args = parser.parse_args()

    commands = compile_commands()
    commands |= libtorch_commands(commands, args.libtorch) | python_commands(commands, args.python)
    if left_out := [str(file) for file in args.files if file.suffix in (".cpp", ".cu") and file not in commands]:
        print("Not checked, because this build does not compile them:", *left_out)

    args.cache.mkdir(parents=True, exist_ok=True)
    library = standard_library_flags(args.compiler)
    sources = sources_to_check(args.files, sorted(commands))
    environments = [args.tools.parent, args.compiler.parents[1], args.libtorch.parent]
    tidy = Tidy(args.tools, environments, {source: clang_flags(commands[source]) + library for source in sources})
    verdicts = {source: args.cache / tidy.key(source) for source in sources}
    unknown = [source for source in sources if not verdicts[source].exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for source in chain.from_iterable(pool.map(tidy.clean_among, batches(unknown, commands, tidy.flags))):
            verdicts[source].touch()
    return 0 if all(verdict.exists() for verdict in verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
