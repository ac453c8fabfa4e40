"""Locks that survive a fork. The child has only the thread that forked, so a lock that another held would stay held."""

import os
import threading
from typing import Any
from weakref import WeakSet

_renewed: WeakSet[Any] = WeakSet()


def awaited_by_fork() -> threading.Lock:
    """For work that must not be copied half done, such as compiling. A fork waits until it has ended."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def renewed_by_fork() -> Any:
    """A reentrant lock, for work that the child can do without. It starts out free there."""
    _renewed.add(lock := threading.RLock())
    return lock


def _renew() -> None:
    for lock in _renewed:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
