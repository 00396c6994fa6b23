"""Compiling a function that is only ever inlined into a kernel, which is called a *part* here.

Numba compiles each function as if Python might call it: it wraps it, links in all that it calls,
optimizes that and makes machine code, and then does so again inside each caller. A part is only
translated to LLVM IR, and to as little as can be. So a kernel is linked and optimized once, whole.
"""

import contextlib
import functools
import gc
import graphlib
import itertools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import imputils, ir, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower

_addresses = itertools.count(1)  # Numba tells functions apart by their address
_results: dict[Any, Any] = {}


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, which the garbage collector would search in vain."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():  # else the user has paused it, or another thread
            gc.disable()
            stack.callback(gc.enable)
        yield


class _Part(JITCodeLibrary):
    """LLVM IR that can be linked into a caller, but not run."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        return next(_addresses)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """This part with all that it calls. Only a caller that is no part asks for that."""
        callees: dict[Any, Any] = {}
        waiting = [self]
        for library in waiting:
            if library not in callees:
                callees[library] = library._linking_libraries if isinstance(library, _Part) else ()
                waiting += callees[library]
        # The linker drops a function that nothing has called yet, so callers go first.
        whole = self._own_module().clone()
        for library in reversed(list(graphlib.TopologicalSorter(callees).static_order())[:-1]):
            is_part = isinstance(library, _Part)
            module = library._own_module() if is_part else library._get_module_for_linking()
            whole.link_in(module, preserve=True)
        # Variables go into registers now, while each part is there only once.
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(whole, self._codegen._pass_builder())
        return whole

    def _own_module(self) -> Any:
        return super()._get_module_for_linking()


class _WholeArguments:
    """Passes a tuple or an array as one LLVM value. Numba passes each number in it separately."""

    def __init__(self, context: Any, kinds: Any) -> None:
        self._models = [context.data_model_manager[kind] for kind in kinds]
        self.argument_types = [model.get_value_type() for model in self._models]

    def as_arguments(self, builder: Any, values: Any) -> list[Any]:
        arguments = []
        for value, model, kind in zip(values, self._models, self.argument_types, strict=True):
            if isinstance(model.fe_type, types.Omitted):
                arguments.append(kind(None))
            elif value.type != kind:  # a tuple may be held as an LLVM struct or as an LLVM array
                arguments.append(model.from_argument(builder, model.as_argument(builder, value)))
            else:
                arguments.append(value)
        return arguments

    def from_arguments(self, builder: Any, values: Any) -> Any:
        return values

    def assign_names(self, values: Any, names: Any) -> None:
        pass


def _passing_whole(context: Any) -> Any:
    return context.subtarget(get_arg_packer=functools.partial(_WholeArguments, context))


def _declare(target: Any, address: Any, fndesc: Any, libraries: Any) -> None:
    """Tell Numba how to call a part."""
    call = imputils.user_function(fndesc, libraries)

    @functools.wraps(call)
    def call_whole(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(_passing_whole(context), builder, signature, args)

    target.insert_func_defn([(call_whole, address, call.signature)])


class _PartLower(Lower):
    """Numba's translation to LLVM IR, with less copying of tuples and arrays."""

    def init(self) -> None:
        super().init()
        # The first block precedes every use, so what only it assigns needs no place on the stack.
        for statement in self.blocks[self.firstblk].find_insts(ir.Assign):
            if len(self.func_ir._definitions[statement.target.name]) == 1:
                self._singly_assigned_vars.add(statement.target.name)

    @functools.cached_property
    def call_conv(self) -> Any:
        return _passing_whole(self.context).call_conv

    def setup_function(self, fndesc: Any) -> None:
        context = self.context
        self.context = _passing_whole(context)
        super().setup_function(fndesc)
        self.context = context


@register_pass(mutates_CFG=True, analysis_only=False)
class _PartLowering(typed_passes.NativeLowering):
    _name = "part_lowering"
    lowering_class = _PartLower


class PartCompiler(Compiler):
    """Numba's compiler, for one of our functions that Python never calls."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Part(target.codegen(), "part"), *rest)
        self.state.flags.no_cfunc_wrapper = True
        declare = functools.partial(_declare, target)
        self.state.targetctx = self.state.targetctx.subtarget(insert_user_function=declare)

    def compile_extra(self, function: Any) -> Any:
        """Compile it once. Numba asks again for each caller that has other options."""
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        identity = tuple(map(id, [function.__code__, function.__globals__, *captured]))
        key = identity, self.state.args, self.state.flags
        if key not in _results:  # the function is kept, so that those ids stay in use
            _results[key] = function, super().compile_extra(function)
        return _results[key][1]._replace(metadata={})  # each asker writes its timings there

    def define_pipelines(self) -> list[Any]:
        return [_pipeline(self.state.flags.nrt)]


class _Pipeline(PassManager):
    """Runs passes without describing each to listeners, and checking the IR after it."""

    def _runPass(self, index: int, stage: Any, state: Any) -> None:  # noqa: N802
        stage.analysis = self._analysis
        stage.run_pass(state)


@functools.cache
def _pipeline(allocates: bool) -> _Pipeline:
    """Those of Numba's passes that parts need. They use no inner functions or comprehensions."""
    stages: list[Any] = [
        untyped_passes.TranslateByteCode,
        untyped_passes.FixupArgs,
        untyped_passes.IRProcessing,
        untyped_passes.RewriteSemanticConstants,
        untyped_passes.DeadBranchPrune,
        untyped_passes.GenericRewrites,
        untyped_passes.RewriteDynamicRaises,
        untyped_passes.ReconstructSSA,
        untyped_passes.DeadBranchPrune,
        typed_passes.NopythonTypeInference,
        typed_passes.PreLowerStripPhis,
        typed_passes.InlineOverloads,
    ]
    if allocates:  # fuse array expressions, and release each array after its last use
        stages += typed_passes.NopythonRewrites, typed_passes.IRLegalization
    pipeline = _Pipeline("nopython")
    for stage in *stages, _PartLowering, typed_passes.NoPythonBackend:
        pipeline.add_pass(stage)
    pipeline.finalize()
    return pipeline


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
