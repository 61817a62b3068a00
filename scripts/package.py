"""Packs a build, the libraries that it needs and their licences into an archive that runs wherever it is unpacked."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# What a host has: its C library, and NVIDIA's, which must suit its driver.
FROM_HOST = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|cuda|cudart|cublas\w*|cudnn\w*|nccl|nv[\w-]+))\.so"
)

# The packages of environment.yml that leave no code in the archive. The others do, if only through their headers.
NOT_SHIPPED = {"ccache", "cmake", "gtest", "gxx_linux-64", "libsndfile", "ninja"}

# Libraries look for settings and plug-ins under the prefix that they were installed to. On another machine anybody
# might own that folder, so they are told of one that only root can make.
NEUTRAL_PREFIX = b"/opt/troupe"

GPL = "info/licenses/GPL-3.0.txt"


def run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: frozenset[Path]
    download: Path

    @staticmethod
    def read(record: Path) -> "Package":
        facts = json.loads(record.read_text())
        files = frozenset(record.parents[1] / file for file in facts["files"])
        return Package(facts["name"], facts["version"], facts["license"], files, Path(facts["extracted_package_dir"]))

    def licence_texts(self) -> list[Path]:
        texts = [file for file in (self.download / "info/licenses").rglob("*") if file.is_file()]
        texts += [file for file in self.files if "licenses" in file.parts]
        if not texts:
            sys.exit(
                f"{self.name} has no licence in {self.download}; delete the environment, and have ./dev make it anew"
            )
        return sorted(texts)


def read_settings(build: Path) -> dict[str, str]:
    return dict(re.findall(r"^(\w+):\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE))


def needed_by(binary: Path) -> list[str]:
    return run("patchelf", "--print-needed", binary).split()


def bundle(binaries: list[Path], source: Path, folder: Path) -> set[Path]:
    """Copies the libraries that the binaries need, directly or not, and returns their originals."""
    folder.mkdir()
    originals = set()
    waiting = list(binaries)
    while waiting:
        binary = waiting.pop()
        for name in needed_by(binary):
            if FROM_HOST.match(name) or name == "libtroupe.so" or (folder / name).exists():
                continue
            if not (source / name).exists():
                sys.exit(f"{binary.name} needs {name}, which is not in {source}")
            original = (source / name).resolve()
            originals.add(original)
            waiting.append(Path(shutil.copy(original, folder / original.name)))
            if original.name != name:
                (folder / name).symlink_to(original.name)
    return originals


def forget_prefix(library: Path, prefix: Path) -> None:
    """Slashes fill up each path, so that all strings keep their places and lengths."""
    neutral = NEUTRAL_PREFIX.ljust(len(bytes(prefix)), b"/")
    if len(neutral) == len(bytes(prefix)):  # A shorter one, such as /usr, is the same on any machine.
        library.write_bytes(library.read_bytes().replace(bytes(prefix), neutral))


def clean(library: Path, environment: Path) -> None:
    run("x86_64-conda-linux-gnu-strip", "--strip-debug", library)
    forget_prefix(library, environment)


def make_relocatable(tree: Path, environment: Path, frontend: Path | None) -> set[Path]:
    """Returns the environment's files that are now in the tree."""
    program, library, module = tree / "bin/troupe", tree / "lib/libtroupe.so", tree / "lib/libtroupe_cuda.so"
    parquet = tree / "lib/libtroupe_parquet.so"
    binaries = [file for file in (program, library, parquet, module) if file.exists()]
    originals = bundle(binaries, environment / "lib", tree / "lib/troupe")
    for original in originals:
        clean(tree / "lib/troupe" / original.name, environment)
    # An RPATH comes before LD_LIBRARY_PATH, which on a cluster often has older copies of our libraries. The module has
    # a RUNPATH, which comes after it, so that a host can choose NVIDIA's.
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib:$ORIGIN/../lib/troupe", program)
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/troupe", library)
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/troupe", parquet)
    if frontend:
        forget_prefix(module, frontend)  # Its error messages name its headers.
        run("patchelf", "--set-rpath", "$ORIGIN:$ORIGIN/troupe:/usr/local/cuda/lib64", module)
    config = tree / "lib/cmake/troupe/troupe-config.cmake"
    config.write_bytes(config.read_bytes().replace(bytes(environment), NEUTRAL_PREFIX))
    return originals


def write_licences(
    folder: Path, environment: Path, bundled: set[Path], frontend: Path | None, others: dict[str, tuple[str, Path]]
) -> None:
    """`others` are not from conda-forge. Each has its origin, and its licence or a header that begins with that."""
    listed = set(re.findall(r"^ *- *([\w-]+)", (ROOT / "environment.yml").read_text(), re.MULTILINE)) - NOT_SHIPPED
    lines = [
        "Others' work in this package. conda-forge has the recipe and source of each, unless another place is named.",
        "",
    ]
    packages = [Package.read(record) for record in sorted((environment / "conda-meta").glob("*.json"))]
    for package in packages:
        if package.name in listed or package.files & bundled:
            (folder / package.name).mkdir(parents=True)
            for text in package.licence_texts():
                with (folder / package.name / text.name).open("ab") as copy:  # Two may have one name.
                    copy.write(text.read_bytes())
            lines.append(f"{package.name} {package.version}: {package.licence}")
    # GCC's libraries come with their exception to the GPL, but not with the GPL itself.
    shutil.copy(next(package.download for package in packages if package.name == "ccache") / GPL, folder)
    if frontend:
        origin = "https://github.com/NVIDIA/cudnn-frontend: MIT"
        others = {**others, "cudnn-frontend": (origin, frontend / "cudnn_frontend.h")}
    for name, (origin, text) in others.items():
        (folder / name).mkdir()
        (folder / name / "LICENSE").write_text("".join(text.read_text().partition("*/")[:2]))
        lines.append(f"{name}, from {origin}")
    (folder / "README").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--environment", type=Path, required=True, help="the conda environment of the build")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the archive, whose path is printed")
    args = parser.parse_args()

    settings = read_settings(args.build)
    cuda = settings["TROUPE_WITH_CUDA"] == "ON"
    name = f"troupe-{settings['CMAKE_PROJECT_VERSION']}-linux-x86_64"
    name += f"-cuda{settings['TROUPE_CUDA_MAJOR']}" if cuda else "-cpu"
    archive = args.out / f"{name}.tar.xz"
    args.out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out) as scratch:
        tree = Path(scratch, name)
        run("cmake", "--install", args.build, "--prefix", tree)
        frontend = Path(settings["CUDNN_FRONTEND_INCLUDE_DIR"]) if cuda else None
        bundled = make_relocatable(tree, args.environment, frontend)
        write_licences(tree / "share/troupe/licenses", args.environment.resolve(), bundled, frontend, {})
        packed = Path(scratch, archive.name)
        for_anyone = ["--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX,go-w", "--sort=name"]
        run("tar", "--create", "--use-compress-program=xz -2 -T0", *for_anyone, "--file", packed, "-C", scratch, name)
        packed.replace(archive)
    print(archive)


if __name__ == "__main__":
    main()
