"""The hosts are as separate as the other tests take them to be."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from network import Unavailable, network, wait_until


def test_a_host_has_its_own_name_files_and_variables_and_no_way_out(hosts, monkeypatch):
    alpha, beta = hosts
    monkeypatch.setenv("NOT_INHERITED", "1")
    (alpha.folder / "file").touch()
    alpha.start("ls", alpha.home / "file").finish()
    beta.start("ls", alpha.home).finish(succeeds=False)
    beta.start("printenv", "NOT_INHERITED").finish(succeeds=False)
    assert beta.start("uname", "-n").finish() == "beta\n"
    routes = json.loads(beta.start("ip", "-json", "route").finish())
    assert [(each["dst"], each["prefsrc"]) for each in routes] == [("192.0.2.0/24", beta.address)]


def test_a_machine_that_cannot_make_hosts_is_told_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr("network._PATH", str(tmp_path))
    with pytest.raises(Unavailable, match=r"from iproute2.* Not found: ip,"), network(tmp_path):
        pass


def test_no_process_outlives_the_network(tmp_path):
    def namespaces_in_use():
        found = set()
        for link in Path("/proc").glob("[0-9]*/ns/net"):
            with suppress(OSError):
                found.add(os.readlink(link))
        return found

    with network(tmp_path) as (alpha, _):
        job = alpha.start("sh", "-c", "setsid sleep 3000 & readlink /proc/self/ns/net")
        namespace = job.finish().strip()
        assert namespace in namespaces_in_use()
    wait_until(lambda: namespace not in namespaces_in_use())
