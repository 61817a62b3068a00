"""The wheel in one process with Python's and PyTorch's copies of the libraries that it has too."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest
import troupe
from harness import free_address
from troupe._cuda import check_cuda

PACKAGE = Path(troupe.__file__).resolve().parent
CUDA = (PACKAGE / "cuda-major").read_text()
OF_THE_HOST = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|resolv|gcc_s)\.so|(lib)?python|lib(cu|nccl|nvrtc)")

# As PyTorch does with its libstdc++ and OpenMP, and a Python that is linked statically with its OpenSSL and zlib.
OTHERS = """
import ctypes, ssl, torch, zlib
for name in ("libstdc++.so.6", "libssl.so.3", "libz.so.1"):
    try: ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    except OSError: pass
"""
either_first = pytest.mark.parametrize(
    "imports", [f"{OTHERS}\nimport troupe\n", f"import troupe\n{OTHERS}"], ids=["torch", "troupe"]
)
pytestmark = pytest.mark.skipif(not (PACKAGE / "lib/troupe").is_dir(), reason="troupe is not installed from a wheel")


def python(source, **variables):
    command = ["env", *(f"{name}={value}" for name, value in variables.items()), sys.executable, "-c", source]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_it_needs_no_other_package():
    assert not importlib.metadata.requires("troupe")
    assert python("import sys, troupe; print({'torch', 'numpy'} & set(sys.modules))").stdout == "set()\n"


def test_it_has_its_types_and_licences():
    licences = [f"licenses/{name}" for name in ("README", "nanobind/LICENSE", "openssl/LICENSE.txt", "GPL-3.0.txt")]
    for name in ("py.typed", "_native.pyi", *licences):
        assert (PACKAGE / name).is_file(), name


def test_its_program_reads_parquet(scratch):
    table = Path(__file__).resolve().parents[1] / "reference/parquet/table.parquet"
    job = f"model.kind = 'mlp'\ndata = {{kind = 'csv', path = '{table}', label = 'y'}}\ntrain.batch = 1\n"
    (scratch.folder / "job.toml").write_text(job)
    scratch.troupe("show", "job.toml").expect(0, "4 samples")


@either_first
def test_no_symbol_is_bound_across_its_border(imports):
    source = f"{imports}ctypes.CDLL('{PACKAGE}/lib/libtroupe_parquet.so')"
    trace = python(source, LD_DEBUG="bindings", LD_BIND_NOW=1).stderr
    bindings = re.findall(r"binding file (.*) \[0\] to (.*) \[0\]: \w+ symbol `(.*)'", trace)
    own = {file for user, owner, _ in bindings for file in (user, owner) if "/troupe/" in file}
    own = {file for file in own if Path(file).resolve().is_relative_to(PACKAGE)}
    assert any("libstdc++" in file for file in own)
    crossing = [
        (user, owner, symbol)
        for user, owner, symbol in bindings
        if (user in own) != (owner in own) and not (user in own and OF_THE_HOST.match(Path(owner).name))
    ]
    assert [symbol for _, _, symbol in crossing] == ["PyInit__native"] * len(crossing), crossing[:5]
    assert {Path(owner).name for _, owner, symbol in bindings if symbol == "_Unwind_Resume"} == {"libgcc_s.so.1"}


@either_first
def test_exceptions_and_tls_work_on_both_sides(scratch, imports):
    checks = """
        try: torch.ones(2) @ torch.ones(3)
        except RuntimeError as error: print("PyTorch:", "[2]" in str(error))
        try: troupe.Job(model, optimizer, Noisy(9), **options | {"settings": {"eval.every": "often"}})
        except troupe.InputError as error: print("Troupe:", "eval.every" in str(error))
        options["steps"] = 2
    """
    scratch.write(checks)
    (scratch.folder / "token").touch(0o600)
    (scratch.folder / "token").write_text("a token that only this test knows")
    link = [free_address(), "--token-file", "token"]
    command = ["-c", f"{imports}from troupe._command import main; main()"]
    coordinator = scratch.python(*command, "coordinator", "train.py", "--out", "run", "--listen", *link)
    agent = scratch.python(*command, "agent", "train.py", "--workers", 1, "--device", scratch.device, "--join", *link)
    coordinator.expect(0, "PyTorch: True", "Troupe: True", "finished 2 steps")
    agent.expect(0)


@pytest.mark.skipif(not CUDA, reason="the wheel has no CUDA module")
def test_a_pytorch_for_another_cuda_is_named():
    check_cuda(f"{CUDA}.9")
    with pytest.raises(troupe.InputError, match=f"PyTorch is built for CUDA 11, and Troupe for CUDA {CUDA}"):
        check_cuda("11.8")
