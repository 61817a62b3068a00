"""Installs the wheel, and the repository's HEAD, beside PyTorch as its makers ship it. ./dev test-package runs it."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cache", type=Path, required=True)
parser.add_argument("--python", required=True)
parser.add_argument("--torch", required=True, help="as pip names it, such as torch==2.6.0")
ARGS, UNITTEST_FLAGS = parser.parse_known_args()


def run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != 0:
        raise AssertionError(f"{' '.join(map(str, command))} exited with {result.returncode}:\n{result.stdout[-9000:]}")
    return result.stdout


class Pip(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.pytorch = cls.scratch / "pytorch"
        run(ARGS.python, "-m", "pip", "install", "--no-compile", "--target", cls.pytorch, ARGS.torch, "numpy")

    def install(self, source):
        """In a new virtual environment, whose PyTorch is hard links to the one download."""
        self.folder = self.scratch / self.id().rpartition(".")[2]
        run(ARGS.python, "-m", "venv", self.folder)
        (self.site,) = self.folder.glob("lib/python*/site-packages")
        run(self.folder / "bin/pip", "install", source)
        run("cp", "--archive", "--link", "--force", f"{self.pytorch}/.", self.site)

    def elsewhere(self, *command):
        """As on another machine: the checkout, the build's environment and its variables are gone."""
        hidden = ["--tmpfs", ROOT, "--tmpfs", ARGS.cache, "--chdir", self.folder]
        variables = ["--clearenv", "--setenv", "PATH", f"{self.folder}/bin:/usr/bin:/bin"]
        return run("bwrap", "--die-with-parent", "--dev-bind", "/", "/", *hidden, *variables, *command)

    def expect_trains(self):
        run("cp", ROOT / "examples/pytorch/train.py", self.folder)
        said = self.elsewhere("troupe", "run", "train.py", "--out", "run", "--workers", "2")
        self.assertRegex(said, r"the trained model gets (9\d|100)% right")
        events = [json.loads(line) for line in (self.folder / "run/log.jsonl").read_text().splitlines()]
        last = {event["event"]: event for event in events}["step"]
        self.assertEqual((last["step"], last["workers"]), (100, 2))

    def expect_the_cuda_of_pytorch(self):
        cuda = (self.site / "troupe/cuda-major").read_text()
        if cuda and list(self.site.glob(f"nvidia/*/lib/libcudart.so.{cuda}")):
            listing = self.elsewhere("ldd", self.site / "troupe/lib/libtroupe_cuda.so")
            found = re.findall(r"lib(?:cudart|cublasLt|cudnn|nvrtc|nccl)\.so\S* => (\S+)", listing)
            self.assertEqual([Path(file).resolve().is_relative_to(self.site / "nvidia") for file in found], [True] * 5)

    def expect_runs_anywhere(self, wheel):
        binaries = [self.site / "troupe/bin/troupe", *(self.site / "troupe").rglob("*.so*")]
        needed = re.findall(r"GLIBC_2\.(\d+)", run("x86_64-conda-linux-gnu-readelf", "--version-info", *binaries))
        self.assertLessEqual(max(map(int, needed)), int(re.search(r"manylinux_2_(\d+)", wheel)[1]))
        for file in binaries:
            for folder in (ROOT, ARGS.cache):
                self.assertFalse(bytes(folder) + b"/" in file.read_bytes(), f"{file} names {folder}")

    def test_the_wheel(self):
        wheel = run(ROOT / "dev", "wheel", ARGS.python).rpartition("Packed ")[2].strip()
        self.install(wheel)
        self.expect_trains()
        self.expect_the_cuda_of_pytorch()
        self.expect_runs_anywhere(wheel)

    def test_a_git_url(self):
        self.install(f"git+file://{ROOT}@{run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}")
        self.expect_trains()


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *UNITTEST_FLAGS], verbosity=2)
