"""Build the C couplings and call them."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

COMPILER = shutil.which("cc")
FLAGS = ("-O3", "-march=native")


@functools.cache
def _library() -> ctypes.CDLL:
    if COMPILER is None:
        raise SystemExit("the yardstick needs a C compiler, and there is no cc on the PATH")
    sources = sorted(Path(__file__).parent.glob("*.c"))
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/yardstick.so"
        command = [COMPILER, *FLAGS, "-shared", "-fPIC", *sources, "-o", built, "-lm"]
        subprocess.run(command, check=True)
        return ctypes.CDLL(built)


def call(name: str, *args: Any) -> int:
    """Call a C function on arrays, doubles and 64-bit integers. It runs without the GIL."""
    function = getattr(_library(), name)
    function.restype = ctypes.c_int64
    return function(*map(_argument, args))


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data_as(ctypes.c_void_p)
    return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)
