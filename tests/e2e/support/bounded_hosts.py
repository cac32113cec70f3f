"""Starts a home's commands under a limit of the system's, and notices a host that hangs."""

import contextlib
import resource
from concurrent.futures import ThreadPoolExecutor, wait

from support.harness import program

# Far more than any prompt answer needs on a busy machine, and far less than the costly inputs would take.
HANG_SECONDS = 10


def run_under(home, *wrapper):
    """From now on, the home's commands are given to `wrapper`, which must exec them."""
    plain = home.command
    home.command = lambda *args: [*wrapper, *plain(*args)]
    return home


def limit(home, name, value):
    """Sets both the soft and the hard limit of a resource, by `prlimit`'s name for it."""
    return run_under(home, program("prlimit"), f"--{name}={value}")


def promptly(work):
    """The result of `work`. If it hangs, its thread ends when the test's hosts do."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    assert wait([future], HANG_SECONDS).done, f"the host gave no answer in {HANG_SECONDS} s"
    return future.result()


@contextlib.contextmanager
def many_open_files():
    """Lets the test itself have thousands of connections, as far as its hard limit allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
