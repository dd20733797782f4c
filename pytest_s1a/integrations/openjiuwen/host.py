"""Whose process this is. In an application's, openJiuwen's log and the garbage collector are left alone."""

import os
import sys

_claimed = False


def claim() -> None:
    """For our own commands. Call it before openJiuwen is imported, which writes its first log."""
    global _claimed
    _claimed = True


def is_ours() -> bool:
    return _claimed or ("PYTEST_VERSION" in os.environ and "pytest" in sys.modules)
