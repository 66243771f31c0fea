"""Ways to make threads meet."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest


def together(work, count=8):
    """Starts `work(0)`, `work(1)`, ... at the same moment and returns their results."""
    gate = threading.Barrier(count)

    def run(who):
        gate.wait()
        return work(who)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def race_with_close(victim, use, check=lambda: None):
    """Three threads call `use` until it says that the victim is closed."""
    used = threading.Event()

    def work(who):
        if who == 0:
            used.wait(30)
            while True:
                try:
                    victim.close()
                    return check()
                except BufferError:
                    continue
        with pytest.raises(ValueError, match="closed"):
            try:
                while True:
                    use()
                    used.set()
            finally:
                used.set()

    together(work, 4)
