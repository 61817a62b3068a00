"""One of two processes that share a GPU, and time a plain NCCL broadcast of so many bytes."""

import argparse
import json
import os
import time
from pathlib import Path

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bytes", type=int)
    parser.add_argument("log", type=Path, help="in a folder of its own")
    parser.add_argument("rank", type=int)
    args = parser.parse_args()

    os.environ["NCCL_HOSTID"] = (
        f"rank-{args.rank}"  # NCCL refuses two ranks on one GPU unless they seem to be two hosts.
    )
    meeting = args.log.with_name("rendezvous").as_uri()
    torch.distributed.init_process_group("nccl", meeting, rank=args.rank, world_size=2)
    data = torch.full([args.bytes // 4], 1.0 - args.rank, device="cuda")
    torch.distributed.all_reduce(torch.ones(1, device="cuda"))
    torch.distributed.broadcast(data[: 1 << 20], 0)  # So that the links are there.
    torch.cuda.synchronize()

    began = time.perf_counter()
    torch.distributed.broadcast(data, 0)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - began
    assert data[-1].item() == 1, "the bytes have not arrived"
    if args.rank == 1:
        args.log.write_text(json.dumps({"event": "broadcast", "seconds": seconds}) + "\n")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
