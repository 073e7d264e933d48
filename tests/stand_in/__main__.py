"""`python -m tests.stand_in -m MODULE ARGUMENTS` runs that module with the stand-in as CuPy."""

import runpy
import sys

from . import installed

flag, module, *sys.argv[1:] = sys.argv[1:]
assert flag == "-m"
with installed():
    runpy.run_module(module, run_name="__main__", alter_sys=True)
