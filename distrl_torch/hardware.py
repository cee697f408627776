"""Devices and their memory."""

import contextlib
import functools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from .errors import require

log = logging.getLogger(__name__)

CGROUP_MEMBERSHIP_PATH, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""For the controller names of cgroup v2 and v1: the limit, the usage, and the prefix in `memory.stat`."""


def find_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    index, count = torch.device(name.replace("auto", "cuda")).index or 0, torch.cuda.device_count()
    require(index < count, f"device={name}, but torch sees {count} CUDA device(s): use device=auto.")
    if problem := _diagnose_gpu(index):
        message = f"{problem} Or set device=cpu."
        require(name == "auto", message)
        _warn_once(f"Using the CPU. {message}")
        return torch.device("cpu")
    return torch.device("cuda", index)


def describe_device(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def _diagnose_gpu(index: int) -> str | None:
    """Why torch cannot use a GPU that it counts. The count comes from NVML, which accepts any driver."""
    build = f"torch {torch.__version__} (CUDA {torch.version.cuda})"
    if not torch.cuda.is_available():
        return (
            f"There is an NVIDIA GPU, but {build} cannot initialize it, usually because the driver is too "
            "old. Update the driver, or install a torch build for the CUDA version that `nvidia-smi` shows."
        )
    major, minor = torch.cuda.get_device_capability(index)
    oldest = min(map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))), default=0)
    if 10 * major + minor < oldest:
        return (
            f"cuda:{index} has compute capability sm_{major}{minor}, and {build} needs sm_{oldest} or newer. "
            "Install a torch build for an older CUDA version."
        )
    return None


@functools.cache
def _warn_once(message: str) -> None:
    log.warning(message)


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    cpu = torch.cpu.get_capabilities()  # on Intel, AVX512-BF16 without AMX has half the speed of float32
    return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and "AMD" in cpu["cpu_name"]))


def raise_mmap_threshold() -> None:
    """Free one large block, so that glibc reuses each update's tensors instead of faulting in new pages.

    glibc raises its mmap and trim thresholds to the largest block freed so far, up to 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def get_free_bytes(device: torch.device) -> int:
    """What this process can still allocate. psutil does not see the limit of a container or a Slurm job."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return min([psutil.virtual_memory().available, *_read_cgroup_free_bytes()])


def _read_cgroup_free_bytes() -> Iterator[int]:
    """For each limited cgroup that contains this process. The page cache counts as free."""
    lines = CGROUP_MEMBERSHIP_PATH.read_text().splitlines() if CGROUP_MEMBERSHIP_PATH.exists() else []
    for _, controller, name in (line.split(":", 2) for line in lines):
        if controller not in CGROUP_FILES:
            continue
        (*file_names, prefix), cgroup = CGROUP_FILES[controller], Path(name.lstrip("/"))
        for directory in (CGROUP_ROOT / controller / path for path in (cgroup, *cgroup.parents)):
            with contextlib.suppress(OSError, ValueError):  # not mounted here, or the limit is `max`
                limit, usage = (int((directory / file_name).read_text()) for file_name in file_names)
                with contextlib.suppress(OSError):
                    statistics = (directory / "memory.stat").read_text()
                    usage -= sum(map(int, re.findall(rf"(?m)^{prefix}(?:in)?active_file (\d+)", statistics)))
                yield max(limit - usage, 0)
