"""What `locked` needs of filelock, and so the reason for its lowest version."""

import fcntl

import filelock
import pytest

from vocal.support.errors import VocalError
from vocal.support.outputs import locked


def test_a_lock_on_a_file_that_its_holder_has_just_removed_does_not_count(tmp_path, monkeypatch):
    path, flock = tmp_path / "lock", fcntl.flock

    def late(*arguments):
        path.unlink(missing_ok=True)
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", late)
    with pytest.raises(VocalError, match="in use"), locked(path, tmp_path, "detect"):
        pass


def test_releasing_leaves_the_file_which_may_be_the_next_holders(tmp_path):
    with filelock.FileLock(tmp_path / "lock"):
        pass
    assert (tmp_path / "lock").exists()
