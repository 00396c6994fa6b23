"""A user's functions and parameters, taken together: checked, pickled, compiled and called."""

import functools
import inspect
from abc import ABC, abstractmethod
from typing import Any

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from engine._kernels.chains.custom import automatic
from engine._kernels.chains.custom import scheme as custom
from engine._kernels.chains.custom.keyed import KEYED_TYPE
from engine._kernels.chains.custom.rng import RNG_TYPE
from engine._kernels.chains.custom.tape import TAPE_TYPE
from engine.chains.custom.compiling import Compiled, CompileError, blaming, compiled
from engine.chains.custom.freezing import digest, freeze, frozen_params
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel

ROLES = {
    "step": ("x", "rng", "params"),
    "coupled_step": ("x", "y", "rng", "params"),
    "initial": ("rng", "params"),
    "stationary": ("rng", "params"),
    "statistic": ("x", "params"),
    "h": ("x", "params"),
    "metric": ("x", "y", "params"),
}


class Program(ABC):
    """Functions, each under its role: the argument that it was passed as.

    Where draws are `keyed`, those of a step depend on its number alone, as a monotone chain needs.
    """

    def __init__(self, functions: dict[str, Any], params: Any) -> None:
        self.functions = functions
        self.params = params
        self.steps = [role for role in ("step", "coupled_step") if role in functions]
        self.sources = [role for role in ("initial", "stationary") if role in functions]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), self._pickled)

    @property
    def _pickled(self) -> bytes:
        """The functions and the parameters as they are now, pickled by value."""
        return cloudpickle.dumps((self.functions, self.params))

    @abstractmethod
    def fingerprint(self, *more: Any) -> str:
        """A hash of the code and all that it reads, the same in each process of one Python."""

    @abstractmethod
    def state_dtype(self, dtypes: tuple[Any, ...], states: list[np.ndarray], keyed: bool) -> Any:
        """The first type of state that the steps can change, with nothing truncated."""

    def require_in_place(self, role: str) -> None:
        """Refuse a step whose code shows that it rebinds its state. Only compiled code is read."""
        return

    @abstractmethod
    def kernel(self, blank: np.ndarray, coupled: bool, keyed: bool) -> Kernel:
        """The kernel for states like `blank`. Unless it is `coupled`, copies replay one `step`."""

    def draw(self, role: str, batch: Batch) -> np.ndarray:
        """The state that `initial` or `stationary` returns for each run."""
        runs = batch.runs if len(batch) else np.arange(1)  # a first draw gives the shape
        states = self._draw(role, batch.key, runs, batch.stop)
        batch.raise_if_stopped()
        if not states.size or not np.isfinite(states).all():
            raise ValueError(
                f"{role} returned a state that is empty, infinite or NaN: return finite numbers"
            )
        return states[: len(batch)]

    @abstractmethod
    def _draw(self, role: str, key: int, runs: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The states of `draw`, before they are checked."""

    @abstractmethod
    def run_until_moved(self, key: int, run: int, x: np.ndarray, steps: int, stop: Any) -> None:
        """Take up to `steps` steps from `x`, in place, and end when `x` has changed."""

    @abstractmethod
    def measure(self, states: np.ndarray) -> np.ndarray:
        """The `statistic` of each of the read-only `states`."""


class CompiledProgram(Program):
    """Frozen functions, which Numba compiles."""

    def __init__(self, functions: dict[str, Any], params: Any) -> None:
        if not isinstance(params, tuple):
            raise ValueError(f"params is a {type(params).__name__}: pass a tuple, such as (n,)")
        super().__init__(functions, frozen_params(params))
        self._checked: set[Any] = set()  # the functions that are known to return what they should

    @classmethod
    def of(cls, functions: dict[str, Any], params: Any) -> "CompiledProgram":
        """Check the user's functions, and freeze them."""
        return cls({role: _frozen(role, value) for role, value in functions.items()}, params)

    @functools.cached_property
    def _pickled(self) -> bytes:
        return super()._pickled

    @functools.cached_property
    def code(self) -> dict[str, Compiled]:
        return {role: compiled(role, function) for role, function in self.functions.items()}

    def fingerprint(self, *more: Any) -> str:
        return digest((self.functions, self.params, *more))

    def state_dtype(self, dtypes: tuple[Any, ...], states: list[np.ndarray], keyed: bool) -> Any:
        # The step is compiled here for the generator of its default coupling.
        rng = KEYED_TYPE if keyed else RNG_TYPE if len(self.steps) > 1 else TAPE_TYPE
        failures = []
        for dtype in dtypes:
            try:
                for copies, role in enumerate(self.steps, start=1):
                    self.code[role].require_step(dtype, copies, rng, self.params)
                return dtype
            except CompileError as error:
                failures.append(error)
        raise ValueError("\n".join(dict.fromkeys(map(str, failures))))

    def require_in_place(self, role: str) -> None:
        self.code[role].require_in_place()

    def kernel(self, blank: np.ndarray, coupled: bool, keyed: bool) -> Kernel:
        base = custom.Keyed if keyed else custom.Custom
        both = self.code["coupled_step"].dispatcher if coupled else None
        scheme = custom.custom(base, self.code["step"].dispatcher, both, self.params, blank)
        # Unless draws are keyed, each span reads a stream of its own, and cannot be replayed.
        return _UserKernel(scheme, replayable=keyed, portable=False)

    def automatic_kernel(self, blank: np.ndarray, rule: int) -> Kernel:
        """The kernel that couples `step` with itself. All rules share its compiled code."""
        base = automatic.LookingAhead if blank.dtype.kind == "i" else automatic.Automatic
        scheme = custom.custom(base, self.code["step"].dispatcher, None, self.params, blank)
        return _UserKernel(scheme._replace(rule=rule), replayable=False, portable=False)

    def _draw(self, role: str, key: int, runs: np.ndarray, stop: np.ndarray) -> np.ndarray:
        code = self.code[role]
        if role not in self._checked:
            code.require_draw(self.params)
            self._checked.add(role)
        with blaming(role):
            return custom.drawing(code.dispatcher)(key, runs, self.params, stop)

    def run_until_moved(self, key: int, run: int, x: np.ndarray, steps: int, stop: Any) -> None:
        with blaming("step"):
            custom.watching(self.code["step"].dispatcher)(key, run, x, steps, self.params, stop)

    def measure(self, states: np.ndarray) -> np.ndarray:
        code = self.code["statistic"]
        if states.dtype not in self._checked:
            code.require_numbers(states.dtype, self.params)
            self._checked.add(states.dtype)
        values = np.empty(len(states))
        with blaming("statistic"):
            custom.measuring(code.dispatcher)(states, self.params, values)
        return values


class _UserKernel(Kernel):
    """A kernel whose errors name the user's functions."""

    def run(self, *args: Any) -> None:
        scheme, *rest = args
        with blaming("step or coupled_step"):
            super().run(scheme._replace(stop=args[-1]), *rest)  # a slow step reads the flag itself


def _frozen(role: str, value: Any) -> Any:
    """Check that `value` is a function with the arguments of its role, and copy it."""
    function = value.py_func if is_jitted(value) else value
    wanted = f"pass a plain function {role}({', '.join(ROLES[role])})"
    if not inspect.isfunction(function):
        other = ", or build the chain with compile=False" if callable(value) else ""
        raise CompileError(f"{role} is a {type(value).__name__}: {wanted}{other}")
    takes = inspect.getfullargspec(function)
    if takes.varargs or takes.varkw or len(takes.args + takes.kwonlyargs) != len(ROLES[role]):
        raise CompileError(f"{role} takes {inspect.signature(function)}: {wanted}")
    return freeze(function)


def compiled_observer(role: str, function: Any, params: Any, dtype: Any) -> CompiledProgram:
    """Compile `h` or `metric` for states of this type, and check that it returns numbers."""
    program = CompiledProgram.of({role: function}, params)
    program.code[role].require_numbers(dtype, program.params)
    return program


def _unpickled(kind: Any, pickled: bytes) -> Program:
    return kind(*cloudpickle.loads(pickled))
