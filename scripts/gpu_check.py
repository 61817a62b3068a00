"""Runs the GPU tests and a short benchmark of the build that `./dev gpu-check` has packed around it."""

import importlib.util
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEADLINE = time.monotonic() + 510  # With unpacking, under nine minutes.

# Published models would have to be downloaded.
TESTS = {
    "library": ["bin/library_test", "--gtest_filter=*/cuda:OnlyOnAGpu.*-*Pretrained*"],
    "whole jobs": ["bin/system_test", "--gtest_filter=*/cuda"],
    "NCCL": ["bin/nccl_test"],
    "NVRTC": ["bin/nvrtc_test"],
    "own op": ["bin/own-op"],
}
SHARDS = {"library": 6, "whole jobs": 3}  # Processes that share out these tests, which mostly wait for the host.
BENCHMARK = [sys.executable, "-B", "bench/run.py", "steps", "recovery", "--troupe", "bin/troupe", "--device", "cuda"]
BENCHMARK += ["--peer", "none", "--rounds", "2", "--workload", "cnn", "tiny-gpt", "gpt2", "llama", "resnet50"]


@dataclass(frozen=True)
class Result:
    name: str
    output: str
    fault: str  # Empty if there is none.
    seconds: float

    def count(self, verdict: str) -> int:
        return len(re.findall(rf"^\[ +{verdict} +\] .* \(\d+ ms\)$", self.output, re.MULTILINE))


def library_path() -> str:
    """Ours, the user's, and then NVIDIA's from pip's packages or the toolkit."""
    nvidia = importlib.util.find_spec("nvidia")
    packages = nvidia.submodule_search_locations or [] if nvidia else []
    from_pip = [str(folder) for package in packages for folder in sorted(Path(package).glob("*/lib"))]
    folders = [str(HERE / "lib"), os.environ.get("LD_LIBRARY_PATH", ""), *from_pip, "/usr/local/cuda/lib64"]
    return ":".join(filter(None, folders))


def run(name: str, command: list[str], environment: dict[str, str] | None = None) -> Result:
    began = time.monotonic()
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=environment,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=max(DEADLINE - began, 0))[0]
            fault = f"exit code {process.returncode}" if process.returncode else ""
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, fault = process.communicate()[0], "out of time"
    with (HERE / f"{name}.log").open("a") as log:
        log.write(output)
    return Result(name, output, fault, time.monotonic() - began)


def run_test(name: str) -> Result:
    count = SHARDS.get(name, 1)

    def run_shard(index: int) -> Result:
        return run(name, TESTS[name], os.environ | {"GTEST_TOTAL_SHARDS": str(count), "GTEST_SHARD_INDEX": str(index)})

    with ThreadPoolExecutor(count) as pool:
        shards = list(pool.map(run_shard, range(count)))
    output = "".join(shard.output for shard in shards)
    return Result(name, output, max(shard.fault for shard in shards), max(shard.seconds for shard in shards))


def fault_of(test: Result) -> str:
    """A test that is skipped, or a filter that matches none, has checked nothing."""
    if test.fault or not TESTS[test.name][0].endswith("_test"):
        return test.fault
    return "some were skipped" if test.count("SKIPPED") else "" if test.count("OK") else "none ran"


def main() -> int:
    os.chdir(HERE)
    os.environ |= {"LD_LIBRARY_PATH": library_path(), "XDG_CACHE_HOME": str(HERE / "cache")}
    commit = (HERE / "commit").read_text().strip()
    devices = run("devices", ["bin/troupe", "devices"]).output
    card = re.search(r"^cuda:0 +(.*?) \(", devices, re.MULTILINE)
    if not card:
        print(run("doctor", ["bin/troupe", "doctor", "--device", "cuda"]).output)
        print(f"FAILED: commit {commit} finds no GPU")
        return 1
    print(devices, flush=True)

    with ThreadPoolExecutor(len(TESTS)) as pool:
        tests = list(pool.map(run_test, TESTS))
    for test in tests:
        if fault_of(test):
            lines = [line for line in test.output.splitlines() if not re.match(r"\[( RUN| +OK|-+\])|$", line)]
            print(*lines[-40:], sep="\n")
        print(f"{test.name}: {fault_of(test) or 'passed'}, in {test.seconds:.0f} s", flush=True)
    benchmark = run("benchmark", BENCHMARK)  # Last, with the GPU to itself.
    print(f"\n{benchmark.output}")

    faults = [f"{test.name} ({fault_of(test)})" for test in tests if fault_of(test)]
    faults += [f"benchmark ({benchmark.fault})"] if benchmark.fault else []
    passed = sum(test.count("OK") for test in tests)
    details = f"{', '.join(faults)}; the logs are in {HERE}" if faults else f"{passed} tests and the benchmark"
    print(f"{'FAILED' if faults else 'PASSED'} on {card[1]}, commit {commit}: {details}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
