"""What pip calls to build the wheel: scikit-build-core, with the compiler and the libraries that ./dev sets up."""

import importlib.metadata
import os
import shutil
import subprocess
from pathlib import Path

import nanobind
from packaging.tags import sys_tags
from scikit_build_core import build

ROOT = Path(__file__).resolve().parents[1]

build_sdist = build.build_sdist


def enter_toolchain() -> None:
    # With PYTHONPATH, pip hides all installed packages from a build, and ./dev may need pip itself.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    setup = subprocess.run([ROOT / "dev", "wheel-variables"], env=variables, stdout=subprocess.PIPE, check=True)
    for entry in setup.stdout.removesuffix(b"\0").split(b"\0"):
        name, _, value = entry.partition(b"=")
        os.environb[name] = value


def settle_nanobind() -> Path:
    """pip installs it in a new folder for each build, whose name would make the compiler's cache miss."""
    copy = ROOT / "build-wheel/nanobind"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(Path(nanobind.__file__).parent, copy)
    (copy / "LICENSE").write_text(importlib.metadata.distribution("nanobind").read_text("licenses/LICENSE") or "")
    return copy


def wheel_tag() -> str:
    """The build runs with any glibc from that of its compiler's sysroot on."""
    (sysroot,) = Path(os.environ["TROUPE_ENVIRONMENT"], "conda-meta").glob("sysroot_linux-64-*.json")
    glibc = sysroot.name.split("-")[2]
    python = next(iter(sys_tags()))
    return f"{python.interpreter}-{python.abi}-manylinux_{glibc.replace('.', '_')}_x86_64"


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    enter_toolchain()
    settings = {"cmake.define.nanobind_ROOT": str(settle_nanobind()), "wheel.tags": wheel_tag()}
    return str(build.build_wheel(wheel_directory, {**settings, **(config_settings or {})}, metadata_directory))
