"""Uses the archive, and the repository's HEAD, as their users would. ./dev test-package runs it."""

import argparse
import http.server
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = ROOT / "build-package"
PACKAGE = SCRATCH / "troupe"
THERE = "/tmp/elsewhere"  # Where `elsewhere` has the scratch folder.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--archive", type=Path, required=True)
parser.add_argument("--cache", type=Path, required=True)
parser.add_argument("--libtorch", type=Path, required=True)
ARGS, UNITTEST_FLAGS = parser.parse_known_args()
ENVIRONMENT = ARGS.cache / "env"
COMPILER = f"-DCMAKE_CXX_COMPILER={ENVIRONMENT}/bin/x86_64-conda-linux-gnu-g++"
JOBS = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))


def run(*command, code=0):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != code:
        raise AssertionError(f"{' '.join(map(str, command))} exited with {result.returncode}:\n{result.stdout[-9000:]}")
    return result.stdout


def elsewhere(*command, mounts=(), code=0):
    """As on another machine: the checkout, the build's environment and its variables are gone."""
    hidden = ["--tmpfs", ROOT, "--tmpfs", ARGS.cache, "--tmpfs", "/tmp"]
    shown = ["--bind", SCRATCH, THERE, "--chdir", THERE, *mounts]
    variables = ["--clearenv", "--setenv", "PATH", "/usr/bin:/bin", "--setenv", "HOME", THERE]
    return run("bwrap", "--die-with-parent", "--dev-bind", "/", "/", *hidden, *shown, *variables, *command, code=code)


def setUpModule():
    shutil.rmtree(SCRATCH, ignore_errors=True)
    PACKAGE.mkdir(parents=True)
    run("tar", "--extract", "--file", ARGS.archive, "--directory", PACKAGE, "--strip-components=1")
    shutil.copytree(ARGS.cache / "data/fashion-mnist", SCRATCH / "data")
    shutil.copytree(ROOT / "tests/package/consumer", SCRATCH / "consumer")


class Training(unittest.TestCase):
    def expect_trains(self, start, scratch, program, example, *flags):
        """For 200 steps on two workers. `start` runs a command that sees the scratch folder as `scratch`."""
        out = f"runs/{self.id().rpartition('.')[2]}"
        job = f"{scratch}/troupe/share/troupe/examples/{example}/job.toml"
        keys = ["--set", f"data.path={scratch}/data", "--set", "train.steps=200"]
        start(f"{scratch}/{program}", "train", job, "--out", f"{scratch}/{out}", "--workers", "2", *keys, *flags)
        events = [json.loads(line) for line in (SCRATCH / out / "log.jsonl").read_text().splitlines()]
        last = {event["event"]: event for event in events}
        self.assertEqual((last["step"]["step"], last["step"]["workers"]), (200, 2))
        self.assertGreater(last["eval"]["accuracy"], 0.75)


class Archive(Training):
    def test_trains_the_demo(self):
        self.expect_trains(elsewhere, THERE, "troupe/bin/troupe", "fashion-mnist")

    def test_names_no_folder_of_the_build(self):
        for file in (file for file in PACKAGE.rglob("*") if file.is_file()):
            for folder in (ROOT, ARGS.cache):
                self.assertFalse(bytes(folder) + b"/" in file.read_bytes(), f"{file} names {folder}")

    def test_takes_only_glibc_from_the_host_whatever_the_library_path(self):
        host = "LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu:/usr/lib64"
        lines = [line.split() for line in elsewhere("env", host, "ldd", "troupe/bin/troupe").splitlines()]
        others = {words[0].partition(".")[0] for words in lines if "=>" in words and THERE not in words[2]}
        self.assertIn("libc", others)
        self.assertLessEqual(others, {"libc", "libdl", "libm", "libmvec", "libpthread", "libresolv", "librt"})

    def test_loads_the_parquet_module(self):
        shutil.copy(ROOT / "tests/reference/parquet/table.parquet", SCRATCH)
        job = "model.kind = 'mlp'\ndata = {kind = 'csv', path = 'table.parquet', label = 'y'}\ntrain.batch = 1\n"
        (SCRATCH / "parquet.toml").write_text(job)
        self.assertIn("4 samples", elsewhere("troupe/bin/troupe", "show", "parquet.toml"))

    def test_loads_the_cuda_module(self):
        if "libcudnn.so.9" not in run("/sbin/ldconfig", "-p") or not (PACKAGE / "lib/libtroupe_cuda.so").exists():
            self.skipTest("the archive has no CUDA module, or the host no cuDNN")
        job = "troupe/share/troupe/examples/fashion-mnist/job.toml"
        said = elsewhere("troupe/bin/troupe", "train", job, "--out", "runs/none", "--device", "cuda:999", code=2)
        self.assertRegex(said, "visible|driver is missing|no CUDA-capable device")

    def test_trusts_the_certificates_of_the_host(self):
        certificates = SCRATCH / "certificates"
        certificates.mkdir()
        key, certificate = SCRATCH / "key.pem", certificates / "ca-certificates.crt"
        names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", *names, "-keyout", key, "-out", certificate)
        asked = []

        class EmptyHub(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                asked.append(self.path)
                self.send_error(404)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        with http.server.HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
            hub.handle_error = lambda *_: None  # A client that distrusts it hangs up.
            hub.socket = tls.wrap_socket(hub.socket, server_side=True)
            threading.Thread(target=hub.serve_forever, daemon=True).start()
            job = "troupe/share/troupe/examples/fine-tune-gpt2/job.toml"
            command = ["env", f"HF_ENDPOINT=https://127.0.0.1:{hub.server_port}", "troupe/bin/troupe", "train", job]
            self.assertIn("self-signed certificate", elsewhere(*command, "--out", "runs/none", code=1))
            self.assertFalse(asked)
            elsewhere(*command, "--out", "runs/none", mounts=["--bind", certificates, "/etc/ssl/certs"], code=2)
            self.assertTrue(asked)
            hub.shutdown()


class Projects(Training):
    def build(self, source, folder, *flags):
        run("cmake", "-S", source, "-B", SCRATCH / folder, "-G", "Ninja", COMPILER, *flags)
        run("cmake", "--build", SCRATCH / folder, "--parallel", JOBS)

    def test_find_package_with_the_compiler_of_the_host(self):
        if not all(shutil.which(tool, path="/usr/bin") for tool in ("cmake", "make", "g++")):
            self.skipTest("the host lacks cmake, make or g++")
        example = f"-DEXAMPLE={THERE}/troupe/share/troupe/examples/own-model"
        elsewhere("cmake", "-S", "consumer", "-B", "host", f"-DCMAKE_PREFIX_PATH={THERE}/troupe", example)
        elsewhere("cmake", "--build", "host")
        self.expect_trains(elsewhere, THERE, "host/own-model", "own-model")

    def test_find_package_with_the_compiler_of_conda(self):
        example = f"-DEXAMPLE={ROOT}/examples/own-model"
        self.build(SCRATCH / "consumer", "conda", f"-DCMAKE_PREFIX_PATH={PACKAGE}", example)
        self.expect_trains(run, SCRATCH, "conda/own-model", "own-model")

    def test_find_package_after_cmake_install(self):
        prefix = SCRATCH / "installed"
        run("cmake", "--install", ROOT / "build", "--prefix", prefix)
        self.assertIn("cpu", run(prefix / "bin/troupe", "devices"))
        example = f"-DEXAMPLE={ROOT}/examples/own-model"
        self.build(SCRATCH / "consumer", "plain", f"-DCMAKE_PREFIX_PATH={prefix}", example)
        self.expect_trains(run, SCRATCH, "plain/own-model", "own-model")

    def fetch(self, example, *flags):
        """Placed and compiled as a checkout is, so that the compiler cache has its objects."""
        clone = SCRATCH / f"clone-{example}"
        launcher = f"env;--chdir={clone}/build;CCACHE_BASEDIR={clone};ccache"
        cached = SCRATCH / f"cached-{example}.cmake"
        cached.write_text("".join(f'set(CMAKE_{kind}_COMPILER_LAUNCHER "{launcher}")\n' for kind in ("CXX", "CUDA")))
        self.build(
            SCRATCH / "consumer",
            f"fetched-{example}",
            f"-DFETCH=file://{ROOT}",
            f"-DTAG={run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}",
            f"-DEXAMPLE={ROOT}/examples/{example}",
            f"-DCMAKE_PREFIX_PATH={ENVIRONMENT};{ARGS.libtorch.resolve()}",
            f"-DFETCH_OPTIONS=SOURCE_DIR;{clone};BINARY_DIR;{clone}/build;PATCH_COMMAND;mkdir;-p;build",
            f"-DCMAKE_PROJECT_troupe_INCLUDE={cached}",
            "-DCMAKE_BUILD_TYPE=Release",
            "-DTROUPE_WERROR=ON",
            *flags,
        )
        self.expect_trains(run, SCRATCH, f"fetched-{example}/own-model", example)

    def test_fetch_content(self):
        self.fetch("own-model")

    def test_fetch_content_with_the_adapter(self):
        self.fetch("libtorch", "-DTROUPE_CUDA=OFF")

    def test_libtorch(self):
        prefixes = f"-DCMAKE_PREFIX_PATH={PACKAGE};{ARGS.libtorch.resolve()};{ENVIRONMENT}"
        self.build(ROOT / "tests/package/libtorch", "libtorch", prefixes, "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
        print(run(SCRATCH / "libtorch/bin/libtorch_test", "--gtest_brief=1"), flush=True)
        self.expect_trains(run, SCRATCH, "libtorch/bin/troupe", "libtorch", "--device", "cpu")


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *UNITTEST_FLAGS], verbosity=2)
