"""The processor's cores."""

import os


def usable_cores() -> int:
    """Those that this process may run on, which under a scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
