"""Checks that includes follow the design's arrows, and that public headers show only the standard library."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each folder may include besides itself. Tests and benchmarks may include anything.
MAY_INCLUDE = {
    "src": set(),
    "backends": {"src"},
    "collective": {"src"},
    "run": {"src"},
    "monitoring": {"run", "src"},
    "actors": {"monitoring", "run", "collective", "src"},
    "cluster": {"actors", "monitoring", "run", "collective", "src"},
    "cli": {"cluster", "actors", "monitoring", "run", "collective", "src"},
    "adapters": {"src"},
    "python": {"cli", "cluster", "actors", "run", "src"},
    "examples": {"src"},
}
FOLDERS = {*MAY_INCLUDE, "tests", "bench"}

# All that the actors and the run folder know of the library: nothing of graphs, ops or models.
SEEN_BY_ACTORS = re.compile(r"troupe/(core/|store/|train/(acting|job|ownership|replica|tally|timeline|workload)\.hpp)")

# The NCCL communicator is linked into the CUDA module, and shares its error checks.
SHARED_IN_CUDA_MODULE = "backends/cuda/check.hpp"

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def objection(file: Path, header: str, quoted: bool) -> str | None:
    """Says why `file` may not include `header`, if it may not."""
    home = file.parts[0]
    first = header.partition("/")[0]
    target = "src" if first == "troupe" else first if first in FOLDERS else None
    is_public = home == "src" and file.suffix in (".hpp", ".cuh") and "detail" not in file.parts

    if home not in MAY_INCLUDE or (home == "collective" and header == SHARED_IN_CUDA_MODULE):
        return None
    if ".." in header or first == "src" or (quoted and target is None and home != "examples"):
        return 'name our headers as "troupe/core/x.hpp" in src/, and as "actors/x.hpp" elsewhere'
    if target is None:
        is_standard = re.fullmatch(r"[a-z_]+", header)
        return "a public header may include only public and standard headers" if is_public and not is_standard else None
    if target != home and target not in MAY_INCLUDE[home]:
        return f"{home}/ may not depend on {target}/"
    if home == "collective" and target == "src" and not header.startswith("troupe/core/"):
        return "collective/ may know only of troupe/core/"
    if home in ("actors", "monitoring", "run") and target == "src" and not SEEN_BY_ACTORS.match(header):
        return f"{home}/ may not know of graphs, ops or models"
    if "/detail/" in header and (is_public or home == "examples"):
        return "detail/ is not public"
    return None


def faults(file: Path) -> Iterator[str]:
    for number, line in enumerate(file.read_text().splitlines(), start=1):
        if (match := INCLUDE.match(line)) and (reason := objection(file, match[2], quoted=match[1] == '"')):
            yield f"{file}:{number}: includes {match[2]}: {reason}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="relative to the checkout, which is the current folder")
    found = [fault for file in parser.parse_args().files for fault in faults(file)]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
