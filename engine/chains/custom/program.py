"""A user's functions and parameters, taken together: checked, pickled, compiled and called."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from engine._kernels.chains.custom import automatic, scheme
from engine._kernels.chains.custom.keyed import KEYED_TYPE
from engine._kernels.chains.custom.rng import RNG_TYPE
from engine._kernels.chains.custom.tape import TAPE_TYPE
from engine.chains.custom.compiling import ROLES, Compiled, CompileError, blaming, compiled
from engine.chains.custom.freezing import digest, freeze, frozen_params
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel


class Program:
    """Frozen functions, which Numba compiles, each under its role: the argument that it was.

    Where draws are `keyed`, those of a step depend on its number alone, as a monotone chain needs.
    """

    is_compiled = True

    def __init__(self, functions: dict[str, Any], params: Any) -> None:
        self.functions = functions
        self.params = frozen_params(params) if self.is_compiled else params
        self.steps = [role for role in ("step", "coupled_step") if role in functions]
        self.sources = [role for role in ("initial", "stationary") if role in functions]

    @classmethod
    def of(cls, functions: dict[str, Any], params: Any) -> Self:
        """Check the user's functions, and freeze them."""
        frozen = {role: _frozen(role, value) for role, value in functions.items()}
        if not isinstance(params, tuple):
            raise ValueError(f"params is a {type(params).__name__}: pass a tuple, such as (n,)")
        return cls(frozen, params)

    def __reduce__(self) -> tuple[Any, ...]:
        """The functions and the parameters as they are now, pickled by value."""
        return _unpickled, (type(self), cloudpickle.dumps((self.functions, self.params)))

    @functools.cached_property
    def code(self) -> dict[str, Compiled]:
        return {role: compiled(role, function) for role, function in self.functions.items()}

    def fingerprint(self, *more: Any) -> str:
        """A hash of the code and all that it reads, the same in each process of one Python."""
        return digest((self.functions, self.params, *more))

    def require(self, role: str, dtype: Any = np.int64) -> None:
        """Refuse a function whose code shows that it does not return what its role asks for."""
        if self.is_compiled:
            self.code[role].require(self.params, dtype)

    def state_dtype(self, dtypes: tuple[Any, ...], states: list[np.ndarray], keyed: bool) -> Any:
        """The first type of state that the steps can change, with nothing truncated."""
        # The step is compiled here for the generator of its default coupling.
        rng = KEYED_TYPE if keyed else RNG_TYPE if len(self.steps) > 1 else TAPE_TYPE
        failures = []
        for dtype in dtypes:
            try:
                for role in self.steps:
                    self.code[role].require(self.params, dtype, rng)
                return dtype
            except CompileError as error:
                failures.append(error)
        raise ValueError("\n".join(dict.fromkeys(map(str, failures))))

    def kernel(self, blank: np.ndarray, coupled: bool, keyed: bool) -> Kernel:
        """The kernel for states like `blank`. Unless it is `coupled`, copies replay one `step`."""
        base = scheme.Keyed if keyed else scheme.Custom
        both = self.code["coupled_step"].dispatcher if coupled else None
        made = scheme.custom(base, self.code["step"].dispatcher, both, self.params, blank)
        # Unless draws are keyed, each span reads a stream of its own, and cannot be replayed.
        return _UserKernel(made, replayable=keyed, portable=False)

    def automatic_kernel(self, blank: np.ndarray, rule: int) -> Kernel:
        """The kernel that couples `step` with itself. All rules share its compiled code."""
        base = automatic.LookingAhead if blank.dtype.kind == "i" else automatic.Automatic
        made = scheme.custom(base, self.code["step"].dispatcher, None, self.params, blank)
        return _UserKernel(made._replace(rule=rule), replayable=False, portable=False)

    def run(self, role: str, wrappers: Sequence[Callable[[Any], Any]], *args: Any) -> Any:
        """Put a function inside each of the `wrappers` in turn, and call the last with `params`."""
        with blaming(role):
            return scheme.wrapped(self.code[role].dispatcher, *wrappers)(self.params, *args)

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

    def _draw(self, role: str, key: int, runs: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The states of `draw`, before they are checked."""
        return self.run(role, [scheme.drawing], key, runs, stop)

    def run_until_moved(self, key: int, run: int, x: np.ndarray, steps: int, stop: Any) -> None:
        """Take up to `steps` steps from `x`, in place, and end when `x` has changed."""
        self.run("step", [scheme.watching], key, run, x, steps, stop)


class _UserKernel(Kernel):
    """A kernel whose errors name the user's functions."""

    def run(self, *args: Any) -> None:
        with blaming("step or coupled_step"):
            super().run(args[0]._replace(stop=args[-1]), *args[1:])  # a slow step reads the flag


def as_state(name: str, value: Any) -> np.ndarray:
    """Return `value` as a vector of finite numbers."""
    try:
        state = np.atleast_1d(value)
    except ValueError:
        state = np.empty(0)
    is_vector = state.ndim == 1 and state.size and state.dtype.kind in "biuf"
    if not is_vector or not np.isfinite(state).all():
        raise ValueError(
            f"{name} is not a state: pass a 1-D array of numbers, none infinite or NaN"
        )
    return state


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


def _unpickled(kind: Any, pickled: bytes) -> Program:
    return kind(*cloudpickle.loads(pickled))
