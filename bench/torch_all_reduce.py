"""One process of Gloo's side of the all-reduce benchmark. It takes the same arguments as all_reduce.cpp."""

import json
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def time_windows(size_in_bytes: int, repeats: int, windows: int) -> list[float]:
    """Seconds for one all-reduce, in each window after a first that warms up."""
    data = torch.ones(size_in_bytes // 4)
    dist.all_reduce(data)
    assert bool((data == dist.get_world_size()).all()), "the sum is wrong"
    data.zero_()
    seconds = []
    for _ in range(1 + windows):
        start = time.perf_counter()
        for _ in range(repeats):
            dist.all_reduce(data)
        seconds.append((time.perf_counter() - start) / repeats)
    return seconds[1:]


def main() -> None:
    folder = Path(sys.argv[1])
    rank, size, windows, *plan = map(int, sys.argv[2:])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=size)
    for size_in_bytes, repeats in zip(plan[::2], plan[1::2], strict=True):
        for seconds in time_windows(size_in_bytes, repeats, windows):
            if rank == 0:
                with (folder / "log.jsonl").open("a") as log:
                    print(json.dumps({"event": "window", "bytes": size_in_bytes, "seconds": seconds}), file=log)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
