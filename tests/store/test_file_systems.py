"""File systems that lack locks or syncs, as some network and FUSE ones do."""

import errno
import fcntl
import os

import pytest
from sweeps import assert_same, built_in

import mcengine as mc
from mcengine.store import lease
from mcengine.store.local import LocalFiles


def refusing(code):
    def call(*_):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_or_fsync(tmp_path, store, monkeypatch, code):
    clean = mc.run(built_in(12), tmp_path / "clean")
    monkeypatch.setattr(fcntl, "flock", refusing(code))
    monkeypatch.setattr(os, "fsync", refusing(errno.EINVAL))
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.3)
    mc.run(built_in(), store)
    (store / lease.LEASE).write_text("left by a killed run")
    assert_same(mc.run(built_in(12), store), clean)


def test_a_lease_that_is_being_renewed_keeps_a_second_run_out(store, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOSYS))
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.05)
    mc.run(built_in(), store)
    (holder := LocalFiles(store)).lock()
    with pytest.raises(mc.InputError, match="Another run is writing"):
        mc.run(built_in(12), store)
    holder.check_lock()
    holder.unlock()


def test_a_sync_that_fails_is_not_ignored(store, monkeypatch):
    mc.run(built_in(), store)
    monkeypatch.setattr(os, "fsync", refusing(errno.EIO))
    with pytest.raises(mc.SweepError, match="Input/output error"):
        mc.run(built_in(12), store)
