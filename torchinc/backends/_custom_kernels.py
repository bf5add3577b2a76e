"""thinc's table of CUDA source kernels, which its test suite imports. torchinc has none."""

KERNELS = None
KERNELS_LIST: list[str] = []


def compile_mmh() -> None:
    """There is nothing to compile: `kernels.hashing` runs on every device."""
