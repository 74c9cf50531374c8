import os
import random
import shutil
import stat

import pytest

from sweepyard.worker.kubernetes.sidecar import files


def change(root, chance):
    """One random edit, of any kind."""
    folders = [folder for folder, _, _ in os.walk(root)]
    path, kind = (
        os.path.join(chance.choice(sorted(folders)), chance.choice("abc")),
        chance.randrange(6),
    )
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    if kind < 2:
        os.mkdir(path, chance.choice([0o700, 0o755]))
    elif kind == 2:
        os.symlink(chance.choice([root.parent / "outside", "a", "/nowhere"]), path)
    elif kind == 3:
        os.mkfifo(path)
    elif kind == 4:
        with open(path, "wb") as file:
            file.seek(chance.choice([0, 1 << 16]))
            file.write(chance.randbytes(chance.randrange(99)))


def state(root):
    def facts(path):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        return status.st_mode, status.st_mtime_ns, content, path.is_symlink() and path.readlink()

    paths = (os.path.join(at, x) for at, some, more in os.walk(root) for x in some + more)
    return {os.path.relpath(path, root): facts(root / path) for path in paths}


@pytest.mark.parametrize("seed", range(20))
def test_any_folder_is_made_like_any_other_and_no_link_is_followed(tmp_path, seed):
    chance = random.Random(seed)
    source, target, outside = (tmp_path / name for name in ("source", "target", "outside"))
    for folder in (source, target, outside):
        folder.mkdir()
        for _ in range(25):
            change(folder, chance)
    for folder, _, names in os.walk(target):  # or two files could be alike in all but content
        for name in names:
            os.utime(os.path.join(folder, name), (1, 1), follow_symlinks=False)
    before, opened = state(outside), [os.open(each, os.O_RDONLY) for each in (source, target)]
    files.mirror(*opened, layered=False)
    for descriptor in opened:
        os.close(descriptor)
    assert (state(target), state(outside)) == (state(source), before)
