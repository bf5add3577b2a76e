"""Giving a new file or folder the owner and the permissions of the one that it replaces."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The system's ways of saying that a thing can't be done here. A full or failing disk is not one.
_REFUSALS = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV, errno.EMLINK),
    *(errno.EINVAL, errno.ENOENT, errno.ENAMETOOLONG),
    *(errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP),
}
# These are about the old contents, so writing to a file drops or renews them too.
_OF_THE_CONTENTS = {"security.capability", "security.evm", "security.ima"}


@contextmanager
def unless_refused() -> Iterator[None]:
    """Leave the block quietly if permissions, a mount or the file system don't allow it."""
    try:
        yield
    except OSError as error:
        if error.errno not in _REFUSALS:
            raise


def copy_attributes(old: Path, new: Path) -> None:
    """The owner, the group, the mode, and on Linux the extended attributes, which hold ACLs.

    `shutil.copystat` won't do: it leaves out the owner, and passes over what it can't copy.
    """
    wanted, present = old.stat(), new.stat()
    if (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
        os.chown(new, wanted.st_uid, wanted.st_gid)
    if hasattr(os, "listxattr"):
        names, inherited = _extended_names(old), _extended_names(new)
        for name in inherited - names:
            os.removexattr(new, name)
        for name in names:
            value = os.getxattr(old, name)
            if name not in inherited or os.getxattr(new, name) != value:
                os.setxattr(new, name, value)
    if new.stat().st_mode != wanted.st_mode:
        new.chmod(stat.S_IMODE(wanted.st_mode))


def _extended_names(path: Path) -> set[str]:
    with unless_refused():
        return set(os.listxattr(path)) - _OF_THE_CONTENTS
    return set()
