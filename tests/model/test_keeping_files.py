"""Saving changes a file's or a model folder's contents, and nothing else about them."""

import errno
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest
from training_jobs import contents

from torchinc._spacy.training import output
from torchinc._storage import files, folders

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It uses Linux's permissions.")
NOBODY = 65534
# As Linux stores it: the owner may read and write, and user 7 may read.
ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 7, 4, 0, -1, 16, 4, -1, 32, 0, -1)


@pytest.fixture
def home():
    """A folder that other users can reach."""
    if os.geteuid() != 0:
        pytest.skip("It gives files to another user.")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@contextmanager
def as_nobody():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def attributes(path):
    status = path.stat()
    extended = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode, extended


def decorate(path):
    os.chown(path, NOBODY, 12)
    try:
        os.setxattr(path, "user.origin", b"mine")
        os.setxattr(path, "system.posix_acl_access", ACL)
    except OSError:
        pytest.skip("This file system has no ACLs.")
    path.chmod(0o2750 if path.is_dir() else 0o640)
    return attributes(path)


def test_a_file_keeps_its_attributes_and_is_still_replaced_atomically(home):
    (path := home / "model").write_bytes(b"old")
    before = decorate(path)
    with path.open("rb") as reader:
        files.write_bytes(path, b"new")
        assert reader.read() == b"old"
    assert (path.read_bytes(), attributes(path)) == (b"new", before)


def test_a_file_gains_no_acl_from_its_folder(home):
    (path := home / "model").write_bytes(b"old")
    before = attributes(path)
    decorate(home)
    os.setxattr(home, "system.posix_acl_default", ACL)
    files.write_bytes(path, b"new")
    assert attributes(path) == before


@pytest.mark.parametrize("folder_mode", [0o755, 0o711, 0o1777, 0o777])
@pytest.mark.parametrize(("owner", "mode"), [(NOBODY, 0o600), (NOBODY, 0o200), (0, 0o666)])
def test_any_writable_file_can_be_saved(home, folder_mode, owner, mode):
    (path := home / "model").write_bytes(b"the old bytes")
    os.chown(path, owner, 12)
    path.chmod(mode)
    home.chmod(folder_mode)
    before = attributes(path)
    for data in b"short", b"longer than the old bytes":
        with as_nobody():
            files.write_bytes(path, data)
        assert contents(home) == {"model": data} and attributes(path) == before


@pytest.mark.parametrize("name", ["model", "new", "missing/new"])
def test_what_cant_be_written_is_named(home, name):
    (home / "model").write_bytes(b"old")
    with as_nobody(), pytest.raises(OSError) as caught:
        files.write_bytes(home / name, b"new")
    assert caught.value.filename == str(home / name) and contents(home) == {"model": b"old"}


def test_other_names_and_open_temporary_files_get_the_new_bytes(tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    os.link(tmp_path / "model", tmp_path / "other")
    (tmp_path / "link").symlink_to("not-yet")
    for name in "model", "link":
        files.write_bytes(tmp_path / name, b"new")
    assert contents(tmp_path) == dict.fromkeys(["model", "other", "link", "not-yet"], b"new")
    with tempfile.NamedTemporaryFile() as named, tempfile.TemporaryFile(buffering=0) as unnamed:
        unnamed.write(b"old")
        for file, path in (named, named.name), (unnamed, f"/dev/fd/{unnamed.fileno()}"):
            files.write_bytes(path, b"new")
            assert os.pread(file.fileno(), 9, 0) == b"new"


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
@pytest.mark.parametrize("data", [b"new", b"longer than the old"])
@pytest.mark.parametrize("moment", range(3))
def test_a_write_in_place_is_undone(tmp_path, monkeypatch, error, data, moment):
    def fsync(descriptor):
        if next(calls) == moment:
            raise error

    (tmp_path / "model").write_bytes(b"old bytes")
    os.link(tmp_path / "model", tmp_path / "other")
    calls = iter(range(9))
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(type(error)):
        files.write_bytes(tmp_path / "model", data)
    assert contents(tmp_path) == {"model": b"old bytes", "other": b"old bytes"}


def pipeline(text, names=("meta.json", "ner/model")):
    def to_disk(folder):
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    return to_disk


@pytest.mark.parametrize("is_folder", [False, True])
def test_the_folder_is_synced_after_a_rename(tmp_path, monkeypatch, is_folder):
    def fsync(descriptor):
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            synced.append((path / "meta.json" if is_folder else path).read_text())

    path, synced = tmp_path / "model", []
    monkeypatch.setattr(os, "fsync", fsync)
    for text in "old", "new":
        if is_folder:
            folders.replace(path, pipeline(text))
        else:
            files.write_bytes(path, text.encode())
    assert synced == ["old", "new"]


class Output:
    """A run's folder, after its first models."""

    def __init__(self, folder):
        self.folder, self.inventory = folder, output.Inventory()
        self.last, self.best = folder / output.LAST, folder / output.BEST
        self.save("old", ("meta.json", "ner/model", "ner/stale", "gone/model"))

    def save(self, *arguments):
        output.save_models(self.folder, pipeline(*arguments), True, self.inventory)


@pytest.fixture(params=["exchanged", "renamed", "file by file"])
def route(request, monkeypatch):
    if request.param == "renamed":
        monkeypatch.setattr(folders, "_exchange", lambda *folders: False)
    elif request.param == "file by file":
        monkeypatch.setattr(folders, "_has_mounts", lambda folder: True)


def tree(folder):
    """Each file's text and each link's destination."""
    paths = {name: folder / name for name in folders.entries(folder)}
    return {
        name: path.readlink() if path.is_symlink() else path.read_text() if path.is_file() else None
        for name, path in paths.items()
    }


NEW = {"meta.json": "new", "ner": None, "ner/model": "new"}


def test_users_files_and_links_stay_at_any_depth_and_stale_files_go(tmp_path, route):
    out = Output(tmp_path)
    (out.last / "ner/deep/empty").mkdir(parents=True)
    (out.last / "ner/deep/notes").write_text("mine")
    links = {"up": Path(".."), "ner/deep/dangling": Path("nowhere"), "ner/loop": Path("loop")}
    for name, destination in links.items():
        (out.last / name).symlink_to(destination)
    os.mkfifo(out.last / "pipe")
    (out.best / "gone/card").write_text("best")
    with (out.last / "log").open("w") as log:
        out.save("new")
        log.write("still open")
    out.save("new")
    mine = {"ner/deep": None, "ner/deep/empty": None, "ner/deep/notes": "mine", "log": "still open"}
    assert tree(out.last) == NEW | mine | links | {"pipe": None}
    assert tree(out.best) == NEW | mine | links | {"gone": None, "gone/card": "best"}
    assert sorted(os.listdir(tmp_path)) == [output.BEST, output.LAST]


def test_a_file_in_model_best_follows_model_lasts_until_it_is_edited(tmp_path, route):
    def edit(path, text):
        path.write_text(text)
        os.utime(path, (0, len(text)))

    out = Output(tmp_path)
    for text in "a", "ab":
        edit(out.last / "notes", text)
        out.save("new")
        assert (out.best / "notes").read_text() == text
    edit(out.best / "notes", "mine")
    edit(out.last / "notes", "later on")
    out.save("new")
    assert (out.best / "notes").read_text() == "mine"


def test_a_link_in_the_way_is_set_aside_and_not_written_through(tmp_path, route):
    out = Output(tmp_path)
    for name in "ner", "meta.json":
        (out.last / name).rename(tmp_path / name)
        (out.last / name).symlink_to(tmp_path / name)
    out.save("new")
    assert tree(out.last) == NEW | {f"{n}.kept": tmp_path / n for n in ("ner", "meta.json")}
    assert (tmp_path / "ner/model").read_text() == (tmp_path / "meta.json").read_text() == "old"


def test_a_model_folder_may_be_a_link(tmp_path, route):
    for name in "out", "disk":
        (tmp_path / name).mkdir()
    (tmp_path / "out/model-last").symlink_to("../disk/last")
    (tmp_path / "out/model-best").symlink_to("model-last")
    out = Output(tmp_path / "out")
    out.save("new")
    assert out.last.is_symlink() and out.best.is_symlink() and tree(tmp_path / "disk/last") == NEW
    files.draft_beside(tmp_path / "disk/last").mkdir()
    (others := files.draft_beside(tmp_path / "disk/another")).mkdir()
    output.recover(out.folder)
    assert sorted(os.listdir(tmp_path / "disk")) == [others.name, "last"]


def test_folders_and_their_files_keep_their_attributes(home, route):
    out = Output(home)
    paths = [out.last, out.last / "ner", out.last / "ner/model", out.best, out.best / "meta.json"]
    before = list(map(decorate, paths))
    out.save("new", ("meta.json", "ner/model", "added"))
    assert list(map(attributes, paths)) == before and (out.last / "added").stat().st_gid == 12


@pytest.mark.parametrize("obstacle", ["read-only", "unreadable", "root's file", "root's parent"])
def test_what_we_may_not_touch_is_no_obstacle(home, route, obstacle):
    os.chown(home, NOBODY, 0)
    with as_nobody():
        out = Output(home)
        (private := out.last / "private").mkdir()
        (private / "notes").write_text("mine")
        private.chmod({"read-only": 0o555, "unreadable": 0}.get(obstacle, 0o755))
    if obstacle.startswith("root"):
        os.chown(home if obstacle == "root's parent" else private / "notes", 0, 0)
    with as_nobody():
        out.save("new")
        out.save("new")
    assert tree(out.last) == NEW | {"private": None, "private/notes": "mine"}
    assert NEW.items() <= tree(out.best).items()
    assert sorted(os.listdir(home)) == [output.BEST, output.LAST]


def test_ctrl_c_at_any_moment_leaves_whole_models_and_users_files(tmp_path, route, monkeypatch):
    def interrupt(frame, event, function):
        if event == "c_return" and function.__name__ in changes and next(calls) == moment:
            raise KeyboardInterrupt

    changes = "rename", "replace", "link", "mkdir", "unlink", "rmdir"
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # For speed.
    for moment in range(999):
        (tmp_path / str(moment)).mkdir()
        out, calls = Output(tmp_path / str(moment)), iter(range(9999))
        (out.last / "ner/notes").write_text("mine")
        sys.setprofile(interrupt)
        try:
            out.save("new")
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        for model in out.last, out.best:
            assert (model / "meta.json").read_text() == (model / "ner/model").read_text()
        assert (out.last / "ner/notes").read_text() == "mine"
    assert 10 < moment < 998


MOUNTS = """
    import errno, os, subprocess
    from pathlib import Path
    from torchinc._storage import files, folders

    def mount(*arguments):
        subprocess.run(["mount", *arguments], check=True)

    def writer(data):
        return lambda draft: [draft.mkdir(), *((draft / n).write_bytes(data) for n in "ab")]

    def fails(save, *arguments):
        try:
            save(*arguments)
        except OSError as error:
            return error.errno == errno.ENOSPC

    for name in "small", "data", "the model", "the model/data":
        os.mkdir(name)
    for name in "outside", "inside", "data/corpus":
        Path(name).write_bytes(b"old")
    mount("--bind", "outside", "inside")
    files.write_bytes("inside", b"new")
    assert Path("outside").read_bytes() == b"new"

    mount("--bind", "data", "the model/data")
    folders.replace(Path("the model"), writer(b"new"), [])
    assert Path("the model/data/corpus").exists() and Path("the model/a").read_bytes() == b"new"

    mount("-t", "tmpfs", "-o", "size=64k", "none", "small")
    for data in b"old", b"new":
        folders.replace(Path("small"), writer(data))
    assert fails(folders.replace, Path("small"), writer(bytes(40_000)))
    assert fails(files.write_bytes, "small/a", bytes(99_000))
    os.link("small/b", "small/c")
    assert fails(files.write_bytes, "small/b", bytes(99_000))
    print({path.name: path.read_bytes() for path in sorted(Path("small").iterdir())})
"""


def test_real_mounts_and_a_full_disk(tmp_path):
    """In a mount namespace of its own."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("It needs a mount namespace.")
    command = [*unshare, sys.executable, "-c", textwrap.dedent(MOUNTS)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == str(dict.fromkeys("abc", b"new")), done.stderr


def test_a_file_that_an_editor_saves_during_the_swap_keeps_its_new_text(tmp_path, monkeypatch):
    folder, swap = tmp_path / "model", folders._swap
    folder.mkdir()
    (folder / "notes").write_text("old")
    os.utime(folder / "notes", (0, 0))

    def save_and_swap(*paths):
        (tmp_path / "edited").write_text("new")
        os.replace(tmp_path / "edited", folder / "notes")
        swap(*paths)

    monkeypatch.setattr(folders, "_swap", save_and_swap)
    folders.replace(folder, Path.mkdir, ours=())
    assert (folder / "notes").read_text() == "new"
