"""Measures Troupe beside PyTorch. It needs Python with bench/requirements.txt, which `./dev bench` sets up."""

import argparse
import json
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from itertools import groupby, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import aims
import chat
import collectives
import curves
import findings
import floors
import fsdp
import generate
import growth
import images
import kernel_times
import large_lora
import large_state
import loops
import machine
import quality
import quantization
import recovery
import rl
import same_bytes
import scaling
import state
import step_results
import steps
import tables
import texts
import watching
from processes import BenchError, Event
from workloads import MODES, PRECISION, WORKLOADS

Outcome = tuple[list[list[str]], list[Event]]  # Tables for people, parted by empty rows, and all that was measured.
Benchmark = Callable[[argparse.Namespace, Path], Iterator[Outcome]]  # Each outcome holds those before it.


def run_steps(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    peer_modes = {
        name: [mode for mode in args.peer or WORKLOADS[name].timings[args.device].peers if mode != "none"]
        for name in args.workload
    }
    workers = args.workers or ([1, 2] if args.device == "cpu" else [1])
    for results in steps.measure(args.troupe, peer_modes, args.device, workers, args.rounds, args.set, scratch):
        rows = step_results.table(results, args.device)
        if reached := aims.findings(results, args.device):
            rows += [[], *findings.table(reached)]
        yield rows, [asdict(result) for result in results]


def run_floors(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    for results in floors.measure([name for name in args.workload if WORKLOADS[name].tokens], args.device, scratch):
        yield floors.table(results, args.device), results


def run_curves(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    names = [name for name in args.workload if WORKLOADS[name].curve_steps]
    results = [curves.measure(args.troupe, name, args.device, scratch) for name in names]
    yield curves.table(results), [asdict(result) for result in results]


def run_recovery(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    kills = args.kills or 5
    results = [recovery.measure_troupe(args.troupe, args.device, kills, scratch)]
    if args.peer != ["none"]:
        results.append(recovery.measure_torchrun(args.device, kills, scratch))
    yield recovery.table(results), [asdict(result) for result in results]


def run_profile(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    profiles: dict[str, list[str]] = {}
    for name in args.workload:
        profiles[name] = kernel_times.profile(args.troupe, name, args.device, args.set, scratch)
        rows = [[name, line] for name, lines in profiles.items() for line in lines]
        yield rows, [{"workload": name, "kernels": lines} for name, lines in profiles.items()]


def run_collectives(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    program = args.troupe.with_name("all_reduce_bench")
    results = collectives.measure(program, args.workers or [2], args.rounds, args.peer != ["none"], scratch)
    yield collectives.table(results), [asdict(result) for result in results]


def run_images(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    results = images.measure(args.troupe, args.peer != ["none"], args.rounds, scratch)
    yield images.table(results), [asdict(result) for result in results]


def run_vision(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
    import vision  # Here, so that the other benchmarks do without its packages.

    program = args.troupe.with_name("vision_bench")
    slowdowns = vision.growth(program, args.device, scratch)
    rows, measured = findings.table(slowdowns), [asdict(finding) for finding in slowdowns]
    yield rows, measured
    if args.peer != ["none"]:
        import opencv_vision

        results = opencv_vision.beside_opencv(program, args.device, args.rounds, scratch)
        yield [*opencv_vision.table(results), [], *rows], [*map(asdict, results), *measured]


def tabled(measure: Callable[[argparse.Namespace, Path], list[Event]]) -> Benchmark:
    def run(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
        results = measure(args, scratch)
        yield scaling.table(results), results

    return run


def judged(measure: Callable[[argparse.Namespace, Path], Iterable[findings.Finding]]) -> Benchmark:
    def run(args: argparse.Namespace, scratch: Path) -> Iterator[Outcome]:
        results = []
        for finding in measure(args, scratch):
            results.append(finding)
            yield findings.table(results), [asdict(result) for result in results]

    return run


def run_strategies(args: argparse.Namespace, scratch: Path) -> list[Event]:
    return same_bytes.strategies(args.troupe, args.device, args.workers or [1, 2, 3, 4, 5], scratch)


def run_fsdp(args: argparse.Namespace, scratch: Path) -> list[findings.Finding]:
    modes = [mode for mode in ("eager", "compile") if mode in (args.peer or [mode])]
    return fsdp.measure(args.troupe, modes, args.rounds, scratch)


def run_generate(args: argparse.Namespace, scratch: Path) -> Iterator[findings.Finding]:
    return generate.measure(args.troupe.with_name("generate_bench"), args.device, scratch)


def run_scaling(args: argparse.Namespace, scratch: Path) -> list[Event]:
    counts = args.workers or [min(8, machine.cores())]
    return scaling.scaling(args.troupe, counts, args.rounds, args.peer != ["none"], scratch)


BENCHMARKS: dict[str, Benchmark] = {
    "steps": run_steps,
    "floors": run_floors,
    "generate": judged(run_generate),
    "quality": judged(lambda args, scratch: quality.measure(args.troupe, args.text, args.device, scratch)),
    "tables": judged(lambda args, scratch: tables.measure(args.troupe, args.device, args.set, scratch)),
    "curves": run_curves,
    "recovery": run_recovery,
    "profile": run_profile,
    "collectives": run_collectives,
    "images": run_images,
    "vision": run_vision,
    "growth": tabled(lambda args, scratch: growth.measure(args.troupe, args.rounds, scratch)),
    "quantized-cnn": tabled(lambda args, scratch: quantization.cnn(args.troupe, args.device, args.rounds, scratch)),
    "quantized-gpt2": tabled(lambda args, scratch: quantization.gpt2(args.troupe, args.device, args.rounds, scratch)),
    "strategies": tabled(run_strategies),
    "kills": tabled(lambda args, scratch: same_bytes.kills(args.troupe, args.device, args.kills or 50, scratch)),
    "state": judged(lambda args, scratch: state.measure(args.troupe, scratch)),
    "second-copy": judged(lambda args, scratch: state.second_copy(args.troupe, args.rounds, scratch)),
    "fsdp": judged(run_fsdp),
    "large-state": judged(lambda args, scratch: large_state.measure(args.troupe, args.peer != ["none"], scratch)),
    "chat": judged(lambda args, scratch: chat.measure(args.troupe, args.rounds, scratch)),
    "banking77": judged(lambda args, scratch: texts.result(args.troupe, args.device, scratch)),
    "texts": judged(lambda args, scratch: texts.speeds(args.troupe, args.rounds, scratch)),
    "loop": judged(lambda args, scratch: loops.speeds(args.device, args.rounds, scratch)),
    "loop-recovery": judged(lambda args, scratch: loops.recovery(args.device, args.kills or 5, scratch)),
    "large-lora": judged(lambda args, scratch: large_lora.measure(args.troupe, args.device, scratch)),
    "rl-returns": judged(lambda args, scratch: rl.returns(args.troupe, args.device, scratch)),
    "rl-speed": judged(lambda args, scratch: rl.speeds(args.troupe, args.rounds, scratch)),
    "rl-pictures": judged(lambda args, scratch: rl.pictures(args.troupe, args.device, scratch)),
    "grpo": judged(lambda args, scratch: rl.grpo(args.troupe, args.device, scratch)),
    "scaling": tabled(run_scaling),
    "uneven": tabled(lambda args, scratch: scaling.uneven(args.troupe, scratch)),
    "overheads": tabled(
        lambda args, scratch: scaling.overheads(args.troupe, args.workers or [2, 3], args.rounds, scratch)
    ),
    "watching": tabled(lambda args, scratch: watching.measure(args.troupe, args.device, args.rounds, scratch)),
    "crowd": tabled(lambda args, scratch: scaling.crowd(args.troupe, max(args.workers or [64]), scratch)),
    "simulated": tabled(lambda args, scratch: scaling.simulated(args.troupe.with_name("scale_bench"), scratch)),
}
USUAL = ["steps", "curves", "recovery"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("benchmarks", nargs="*", metavar="BENCHMARK", help=f"{', '.join(BENCHMARKS)}; default: {', '.join(USUAL)}")
    add("--troupe", type=Path, required=True, help="the program to measure")
    add("--device", choices=PRECISION, help="default: cuda where there is a GPU")
    add("--workload", nargs="+", choices=WORKLOADS, help="default: all that suit the device")
    add("--peer", nargs="+", choices=[*MODES, "none"], help="default: the modes that may be PyTorch's best")
    add("--workers", nargs="+", type=positive, help="Troupe's; for steps, by default 1 and 2 on the CPU, 1 on a GPU")
    add("--rounds", type=positive, default=3, help="how often each takes its turn; default: 3")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="changes Troupe's jobs in steps, profile and tables")
    add("--text", type=Path, default=quality.SHAKESPEARE, help="what quality trains on; default: the example's plays")
    add("--kills", type=positive, help="default: 5 for recovery, 50 for kills")
    add("--json", type=Path, help="default: runs/bench-DEVICE.json")
    args = parser.parse_args()

    args.device = args.device or ("cuda" if machine.ask_gpu("name") else "cpu")
    suitable = [name for name, workload in WORKLOADS.items() if args.device in workload.timings]
    args.workload = args.workload or suitable
    args.json = args.json or Path(f"runs/bench-{args.device}.json")
    args.benchmarks = args.benchmarks or USUAL
    if not set(args.benchmarks) <= set(BENCHMARKS):
        parser.error(f"the benchmarks are {', '.join(BENCHMARKS)}")
    if not args.troupe.is_file():
        parser.error(f"--troupe: {args.troupe} is not a file")
    if args.device == "cuda" and not machine.ask_gpu("name"):
        parser.error("--device cuda: nvidia-smi finds no GPU")
    if {"large-state", "large-lora", "grpo"} & set(args.benchmarks) and args.device != "cuda":
        parser.error("large-state, large-lora and grpo need a GPU, and --device cuda")
    if "quality" in args.benchmarks and not args.text.is_file():
        parser.error(f"--text: {args.text} is not a file; `./dev data shakespeare` makes the default")
    if not set(args.workload) <= set(suitable):
        parser.error(f"--workload: on {args.device}, choose from {', '.join(suitable)}")
    args.troupe = args.troupe.resolve()
    return args


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip() for row in rows]
    print("", *lines, sep="\n", flush=True)


def run_benchmark(name: str, args: argparse.Namespace, report: Event) -> None:
    """Saves the report after each outcome, and prints what there is even if it is cut short."""

    def save(results: list[Event]) -> None:
        report[name] = results
        args.json.write_text(json.dumps(report, indent=1) + "\n")

    rows: list[list[str]] = []
    save([])
    try:
        with TemporaryDirectory(prefix="troupe-bench-", ignore_cleanup_errors=True) as scratch:
            for outcome in BENCHMARKS[name](args, Path(scratch)):
                rows, results = outcome
                save(results)
    except BenchError as error:
        print(f"{name}: a program {error}", file=sys.stderr)
        save([*report[name], {"error": str(error)}])
    finally:
        for is_table, table in groupby(rows, key=bool):
            if is_table:
                print_table(list(table))


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that what was started is killed then too.
    report: Event = {
        "version": 1,
        "hardware": machine.describe(args.device),
        "precision": PRECISION[args.device],
        "torch": "not run" if args.peer == ["none"] else version("torch"),
    }
    print("{hardware}; {precision}; PyTorch {torch}".format(**report), flush=True)
    args.json.parent.mkdir(parents=True, exist_ok=True)
    for name in args.benchmarks:
        run_benchmark(name, args, report)
    return 1 if any(result.get("error") for name in args.benchmarks for result in report[name]) else 0


if __name__ == "__main__":
    sys.exit(main())
