"""Adds the libraries that Troupe needs, and their licences, to the package that CMake has installed for the wheel.

The wheel shares a process with Python and PyTorch, which load their own libstdc++, OpenMP, OpenSSL and zlib. The loader
takes the first file of a name, and the first symbol of a name from whichever file. So both get names of their own.
"""

import argparse
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from package import bundle, clean, forget_prefix, needed_by, read_settings, run, write_licences

# What is looked up by name, and the unwinder: a process must have only one, which is the host's.
KEEPS_ITS_NAME = re.compile(r"PyInit_|troupe_|_Unwind_")
UNWINDER = "libgcc_s.so.1"

# Where pip puts NVIDIA's libraries, within site-packages/nvidia. From CUDA 13 on, the last three are in one folder.
NVIDIA_FOLDERS = ["cudnn", "nccl", "cu{major}", "cuda_runtime", "cublas", "cuda_nvrtc"]


def symbols_of(binary: Path) -> list[tuple[str, str, str]]:
    """The name, version and kind of each dynamic symbol."""
    rows = (
        line.split() for line in run("x86_64-conda-linux-gnu-nm", "--dynamic", "--portability", binary).splitlines()
    )
    return [(name.partition("@")[0], name.partition("@")[2].lstrip("@"), kind) for name, kind, *_ in rows]


def own_symbols(binaries: list[Path]) -> dict[Path, set[str]]:
    """For each binary, those of its symbols that one of them defines."""
    symbols = {binary: symbols_of(binary) for binary in binaries}
    every = [symbol for listing in symbols.values() for symbol in listing]
    own = {name for name, _, kind in every if kind not in "UwvA" and not KEEPS_ITS_NAME.match(name)}
    own -= {name for name, version, _ in every if version.startswith("GLIBC_")}
    return {binary: own & {name for name, _, _ in listing} for binary, listing in symbols.items()}


def give_own_names(folder: Path) -> dict[str, str]:
    """Returns the new name for each by which a library was known. A wheel cannot have symbolic links."""
    names = {file.name: file.resolve().name.replace(".so", "-troupe.so", 1) for file in folder.iterdir()}
    for file in list(folder.iterdir()):
        if file.is_symlink():
            file.unlink()
        else:
            file.rename(folder / names[file.name])
    return names


def isolate(binary: Path, symbols: set[str], libraries: dict[str, str], rpath: str) -> None:
    with tempfile.NamedTemporaryFile("w") as names:
        names.writelines(f"{name} {name}.troupe\n" for name in sorted(symbols))
        names.flush()
        if symbols:
            run("patchelf", "--rename-dynamic-symbols", names.name, binary)
    needed = needed_by(binary)
    changes = [word for name in needed if name in libraries for word in ("--replace-needed", name, libraries[name])]
    if binary.name in libraries.values():
        changes += ["--set-soname", binary.name]
    run("patchelf", *changes, binary)
    if UNWINDER in needed:  # Ahead of our copy, which has arithmetic that an older one lacks.
        run("patchelf", "--add-needed", UNWINDER, binary)
    run("patchelf", "--force-rpath", "--set-rpath", rpath, binary)


def rpath_of(binary: Path, package: Path, cuda_major: str) -> str:
    folders = [package / "lib", package / "lib/troupe"]
    if binary.name == "libtroupe_cuda.so":
        # As PyTorch does, so that both have the same libraries, whichever asks first.
        folders += [package.parent / "nvidia" / name.format(major=cuda_major) / "lib" for name in NVIDIA_FOLDERS]
    return ":".join(f"$ORIGIN/{os.path.relpath(folder, binary.parent)}" for folder in folders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--environment", type=Path, required=True, help="the conda environment of the build")
    parser.add_argument("--package", type=Path, required=True, help="the installed folder troupe")
    args = parser.parse_args()
    package, settings = args.package, read_settings(args.build)

    binaries = [package / "bin/troupe", *package.glob("_native*.so"), *package.glob("lib/*.so")]
    bundled = bundle(binaries, args.environment / "lib", package / "lib/troupe")
    for original in bundled:
        clean(package / "lib/troupe" / original.name, args.environment)
    frontend = Path(settings["CUDNN_FRONTEND_INCLUDE_DIR"]) if settings["TROUPE_WITH_CUDA"] == "ON" else None
    if frontend:
        forget_prefix(package / "lib/libtroupe_cuda.so", frontend)

    libraries = give_own_names(package / "lib/troupe")
    symbols = own_symbols([*binaries, *(package / "lib/troupe").iterdir()])
    rpaths = {binary: rpath_of(binary, package, settings.get("TROUPE_CUDA_MAJOR", "")) for binary in symbols}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda binary: isolate(binary, symbols[binary], libraries, rpaths[binary]), symbols))

    nanobind = Path(settings["nanobind_ROOT"])
    others = {
        "nanobind": ("https://github.com/wjakob/nanobind: BSD-3-Clause", nanobind / "LICENSE"),
        "robin-map": ("https://github.com/Tessil/robin-map: MIT", nanobind / "ext/robin_map/include/tsl/robin_map.h"),
    }
    write_licences(package / "licenses", args.environment.resolve(), bundled, frontend, others)


if __name__ == "__main__":
    main()
