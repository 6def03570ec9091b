"""The best device and precision at hand."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil
import structlog
import torch

from monitor.errors import ModelError
from monitor.models.windows import PAD, Tokens, pad

MALLOC = {-1: 128 << 20, -2: 16 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD
CGROUP = Path("/sys/fs/cgroup")
# Only the CUDA allocator raises torch.OutOfMemoryError.
OUT_OF_MEMORY_MESSAGES = ("allocate memory", "out of memory", "ALLOC_FAILED")

log = structlog.get_logger()


def is_out_of_memory(error: Exception) -> bool:
    is_typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return is_typed or any(message in str(error) for message in OUT_OF_MEMORY_MESSAGES)


def require_memory(byte_count: int, purpose: str) -> None:
    """Raise unless the host and the container have `byte_count` free: the kernel would kill the process instead."""
    available, limit_file = psutil.virtual_memory().available, CGROUP / "memory.max"
    if limit_file.is_file() and (limit := limit_file.read_text().strip()).isdigit():
        available = min(available, int(limit) - psutil.Process().memory_info().rss)
    if available < byte_count:
        raise ModelError(
            f"Loading {purpose} needs {byte_count // 10**6:,} MB of memory, and {available // 10**6:,} MB is free. "
            "Free or add memory."
        )


def keep_freed_memory() -> None:
    """Stop glibc from giving each batch's memory back to the kernel, and faulting it in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC.items():
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Give the heap's free pages back to the kernel, such as those of weights that were since converted."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _is_cuda_usable() -> bool:
    """Run one operation, since a visible GPU can be too old for this build of torch."""
    try:
        return torch.cuda.is_available() and torch.ones(1, device="cuda").sum().item() == 1
    except RuntimeError as error:
        log.warning("gpu_unusable", cause=str(error).splitlines()[0])
        return False


def choose(name: str = "auto", threads: int | None = None) -> torch.device:
    if threads:
        torch.set_num_threads(threads)
    if name == "auto":
        name = "cuda" if _is_cuda_usable() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(
            f"The device {name} is not available. Check the driver and torch's build, or set device to auto."
        )
    return device


def capable(*instructions: str) -> bool:
    """Whether the processor has any of them."""
    return any(map(torch.cpu.get_capabilities().get, instructions))


def has_int8(device: torch.device) -> bool:
    """Older instructions overflow in sums of 8-bit products."""
    return device.type == "cpu" and capable("avx512_vnni", "avx_vnni")


def precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    return torch.bfloat16 if capable("avx512_bf16") else torch.float32


def mixed_precision(device: torch.device, *, wanted: bool = True) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and precision(device) != torch.float32)


def forward(
    network: torch.nn.Module, windows: Sequence[Tokens], step: Callable[..., torch.Tensor] | None = None
) -> torch.Tensor:
    """`step` runs in place of the whole network."""
    ids = torch.from_numpy(pad(windows)).to(next(network.parameters()).device, non_blocking=True)
    logits: torch.Tensor = (step or network)(ids, ids != PAD)
    return logits
