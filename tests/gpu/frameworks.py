"""Kernels from Triton and PyTorch that run for a while and then end, for tests/gpu/record.

Usage: frameworks.py triton|torch SECONDS
"""

import sys
import time

import torch

MAX_SECONDS = 60


def launch_triton(seconds: int) -> None:
    import triton
    import triton.language as tl

    @triton.jit
    def wait_for_flag(flag: tl.tensor, seconds: tl.tensor) -> None:
        end = tl.extra.cuda.globaltimer() + seconds.to(tl.int64) * 1_000_000_000
        while (tl.load(flag, volatile=True) == 0) & (tl.extra.cuda.globaltimer() < end):
            pass

    wait_for_flag[(2,)](torch.zeros(1, dtype=torch.int32, device="cuda"), seconds)


def launch_torch(seconds: int) -> None:
    # Loads modules from several libraries, as a real job does.
    matrix = torch.ones(256, 256, device="cuda")
    (matrix @ matrix).softmax(0).sum().item()
    # Counts clock cycles: at most a second for each 500 million on any GPU under load.
    torch.cuda._sleep(seconds * 500_000_000)


def main() -> None:
    launch = {"triton": launch_triton, "torch": launch_torch}[sys.argv[1]]
    launch(min(int(sys.argv[2]), MAX_SECONDS))
    time.sleep(0.5)
    print("waiting", flush=True)
    torch.cuda.synchronize()
    print("finished")


if __name__ == "__main__":
    main()
