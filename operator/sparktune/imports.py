"""Makes a process's first, heavy imports cheaper."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

BLAS_THREADS = "OMP_NUM_THREADS"


@contextmanager
def importing() -> Iterator[None]:
    """Keeps the collector from modules, which are never garbage. numpy gets one thread, as its matrices are small."""
    if unset := BLAS_THREADS not in os.environ:
        os.environ[BLAS_THREADS] = "1"
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if unset:
            del os.environ[BLAS_THREADS]
