"""Whether the CUDA module can share a process with PyTorch."""

from pathlib import Path

from ._native import InputError


def check_cuda(of_pytorch: str | None) -> None:
    """Takes `torch.version.cuda`. The two share NCCL and cuDNN, whose files have the same names for any CUDA."""
    own = Path(__file__).with_name("cuda-major").read_text()
    needed = (of_pytorch or "").partition(".")[0]
    if not needed:
        raise InputError("this PyTorch is not built for CUDA; install one that is, or choose the device cpu")
    if own != needed:
        raise InputError(
            f"PyTorch is built for CUDA {needed}, and Troupe {f'for CUDA {own}' if own else 'without CUDA'}; "
            + (f"install a PyTorch for CUDA {own}, or " if own else "")
            + f"build Troupe's wheel with the toolkit of CUDA {needed}, which CUDAToolkit_ROOT names"
        )
