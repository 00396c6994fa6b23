"""Compiling a function that is only ever inlined into a kernel, which is called a *part* here.

Numba optimizes every function and makes machine code of it, and then does both again inside each
caller. A part skips that, so a kernel is optimized once, whole, which halves the time to compile.
"""

import itertools
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_addresses = itertools.count(1)  # Numba tells functions apart by their address


class _Part(JITCodeLibrary):
    """LLVM IR that can be linked into a caller, but not run."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return next(_addresses)


class PartCompiler(Compiler):
    """Numba's compiler, for a function that Python never calls."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Part(target.codegen(), "part"), *rest)


class _Called(JITCodeLibrary):
    """Machine code that callers find by its name, so that none of them compiles it again."""

    def _get_module_for_linking(self) -> Any:
        return binding.parse_assembly(str(self._codegen._create_empty_module(self.name)))


class _PartOrCalled(_Part):
    """A function that allocates gains little from being inlined, and is slow to optimize."""

    def add_ir_module(self, module: Any) -> None:
        if any("alloc" in name.lower() for name in module.globals):
            self.__class__ = _Called  # type: ignore[assignment]
            for function in module.functions:
                function.attributes.discard("alwaysinline")
        JITCodeLibrary.add_ir_module(self, module)


class UserCompiler(Compiler):
    """The same for a user's function, which is a part unless it makes arrays."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _PartOrCalled(target.codegen(), "part"), *rest)
