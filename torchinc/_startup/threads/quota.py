"""A container's CPU quota, from Linux's control groups, version 1 or 2."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

_USUAL_MOUNT_POINTS = {1: "/sys/fs/cgroup/cpu", 2: "/sys/fs/cgroup"}
_QUOTA_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}


def cpu_quota(root: Path = Path("/")) -> float | None:
    """In CPUs: the tightest among the process's own group and those above it."""
    return min(limited_groups(root).values(), default=None)


def limited_groups(root: Path = Path("/")) -> dict[Path, float]:
    """The folder of each such group that has a quota, and that quota."""
    return {
        folder: quota
        for version, group in _own_groups(root)
        for folder in _folders(root, version, group)
        if (quota := _quota_in(folder, version))
    }


def times_throttled(groups: Iterable[Path]) -> int:
    """How often these groups have used up their quota, and been made to wait."""
    lines = (line.split() for folder in groups for line in _read(folder / "cpu.stat").splitlines())
    return sum(int(words[1]) for words in lines if words[:1] == ["nr_throttled"])


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""


def _quota_in(folder: Path, version: int) -> float | None:
    match [word for name in _QUOTA_FILES[version] for word in _read(folder / name).split()]:
        case [time, period] if time.isdecimal() and period.isdecimal() and int(period):
            return int(time) / int(period)
    return None  # No limit is written as -1 in version 1, and as "max" in version 2.


def _own_groups(root: Path) -> Iterator[tuple[int, PurePosixPath]]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        match line.split(":", 2):
            case [_, "", group]:
                yield 2, PurePosixPath(group)
            case [_, controllers, group] if "cpu" in controllers.split(","):
                yield 1, PurePosixPath(group)


def _folders(root: Path, version: int, group: PurePosixPath) -> Iterator[Path]:
    """The group's and its ancestors'. A container sees only those from its own group down."""
    for top, mount_point in _mounts(root, version):
        is_within = group.is_relative_to(top) and ".." not in group.parts
        below = group.relative_to(top) if is_within else PurePosixPath()
        for each in below, *below.parents:
            yield root / mount_point.lstrip("/") / each


def _mounts(root: Path, version: int) -> Iterator[tuple[str, str]]:
    """The group at the top of each mount, and where that is mounted."""
    yield "/", _USUAL_MOUNT_POINTS[version]  # Not every sandbox lists its mounts.
    for line in _read(root / "proc/self/mountinfo").splitlines():
        match version, line.split():
            case 2, [_, _, _, top, mount_point, *_, "cgroup2", _, _]:
                yield top, mount_point
            case 1, [_, _, _, top, mount_point, *_, "cgroup", _, options]:
                if "cpu" in options.split(","):
                    yield top, mount_point
