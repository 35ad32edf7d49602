import platform
from pathlib import Path


def host_isas():
    if platform.machine() == "aarch64":
        return ["neon"]
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"avx512": {"avx512bw", "avx512dq", "avx512vl"}, "avx2": {"avx2", "fma"}, "sse2": set()}
    return [isa for isa, wanted in needs.items() if wanted <= flags]
