"""The CPUs that we can make code for."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from minitvm import forks
from minitvm.errors import Error


@dataclass(frozen=True)
class Cpu:
    """What LLVM calls a CPU, and the extensions to its instructions that we may use."""

    architecture: str
    name: str
    flags: str  # Such as "+avx2,-avx512f".

    @forks.cached_property
    def features(self) -> frozenset[str]:
        """The extensions that are switched on."""
        return frozenset(flag[1:] for flag in self.flags.split(",") if flag.startswith("+"))

    @property
    def triple(self) -> str:
        """The architecture with a system, which is this machine's if the architecture is."""
        here: str = llvm().get_process_triple()
        is_here = self.architecture == _host().architecture
        return here if is_here else f"{self.architecture}-unknown-linux-gnu"

    @property
    def vector_bytes(self) -> int:
        """The width of a vector register."""
        return 64 if "avx512f" in self.features else 32 if "avx" in self.features else 16

    @property
    def registers(self) -> int:
        """The number of vector registers."""
        return 32 if "avx512f" in self.features or self.architecture == "aarch64" else 16

    def lanes(self, dtype: str) -> int:
        """Count the elements in a register. Narrow ones are counted as 32 bits wide."""
        return self.vector_bytes // max(np.dtype(dtype).itemsize, 4)

    def runs_here(self) -> bool:
        """Tell whether this machine has every instruction that code for this CPU may hold."""
        return self.architecture == _host().architecture and self.features <= _host().features


_CPUS = {
    "avx2": Cpu("x86_64", "x86-64", "+avx,+avx2,+fma"),
    "x86-64": Cpu("x86_64", "x86-64", ""),
    "aarch64": Cpu("aarch64", "generic", ""),
}


@cache
def llvm() -> Any:
    """Load LLVM. Only machine code needs it, so the rest works where it cannot be installed."""
    with forks.IMPORTING:
        try:
            from llvmlite import binding
        except ImportError:
            raise Error(
                "Machine code needs llvmlite, which is not installed. It has wheels for Linux, for "
                "Windows on x86-64 and for Macs with Apple's chips."
            ) from None
        forks.LOCKS.append(binding.ffi.lib._lock)  # It holds this during each call of LLVM.
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def find_cpu(name: str | None = None) -> Cpu:
    """Return the CPU of a name. With none, `MINITVM_CPU` names it, or else it is the host."""
    name = name or os.environ.get("MINITVM_CPU") or "host"
    if name != "host" and name not in _CPUS:
        raise Error(f"Expected one of host, {', '.join(_CPUS)} as the CPU, found {name!r}.")
    return _CPUS.get(name) or _host()


@cache
def _host() -> Cpu:
    # Apple's name for aarch64 is arm64.
    architecture = llvm().get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    return Cpu(architecture, llvm().get_host_cpu_name(), llvm().get_host_cpu_features().flatten())
