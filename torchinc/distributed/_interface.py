"""Choosing the network interface on which gloo listens, where its own choice can't be reached.

gloo takes the address of the host's name, or failing that loopback. On Debian and Ubuntu that name
stands for 127.0.1.1, so each host would tell the others to connect to themselves.
"""

import os
import socket
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address

VARIABLE = "GLOO_SOCKET_IFNAME"
_GET_ADDRESS = 0x8915  # Linux's SIOCGIFADDR.


def outward_address(name: str) -> str | None:
    """The first address of this name, unless it has none or that is a loopback address."""
    with suppress(OSError, ValueError):
        address = str(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)[0][4][0])
        return None if ip_address(address).is_loopback else address
    return None


def choose_interface(meeting_addresses: Iterable[str | None]) -> None:
    """Take the interface that leads to where the ranks have met, unless that is on loopback.

    meeting_addresses: its `outward_address` on each rank. They are read only as far as needed.
    """
    if os.environ.get(VARIABLE) or outward_address(socket.gethostname()):
        return
    address = next(filter(None, meeting_addresses), None)
    if address and (name := _interface_towards(address)):
        os.environ[VARIABLE] = name


def _interface_towards(address: str) -> str | None:
    """Only on Linux, and for IPv4."""
    if sys.platform != "linux":
        return None
    import fcntl  # Windows has none.

    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 1))  # This looks the route up, and sends nothing.
        own = socket.inet_aton(probe.getsockname()[0])
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # It has no IPv4 address.
                answer = fcntl.ioctl(probe, _GET_ADDRESS, struct.pack("40s", name.encode()))
                if struct.unpack_from("20x4s", answer) == (own,):
                    return name
    return None
