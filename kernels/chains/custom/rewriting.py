"""Prepares a user's function for the tape, on Numba's IR, since its source may be missing.

Each call of `rng` is told its site, the step's outer loops count their rounds, and arithmetic on a
normal or uniform draw is folded into it. None of this changes the law of the step. Code that is
compiled for any other generator is left as it is.
"""

import collections
import operator
from typing import Any

from numba.core import ir, ir_utils
from numba.core.analysis import compute_cfg_from_blocks, find_top_level_loops
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import LiteralPropagationSubPipelinePass

from ...parts import UserCompiler
from . import folding, tape


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewriting(FunctionPass):
    _name = "prepare_for_tape"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        if tape.TAPE_TYPE not in state.args:
            return False
        _Function(state.func_ir, state.func_id.func, state.args.index(tape.TAPE_TYPE)).rewrite()
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class StepCompiler(UserCompiler):
    """The compiler of a user's functions."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.add_pass_after(_Rewriting, LiteralPropagationSubPipelinePass)
        pipeline.finalize()
        return [pipeline]


class _Function:
    """One function's IR, in which each variable is assigned once.

    A step and its helpers share an attribute `sites`, which numbers their calls of `rng`. Only the
    step has `is_step`.
    """

    def __init__(self, func_ir: Any, function: Any, rng_index: int) -> None:
        self.blocks = func_ir.blocks
        self.function = function
        statements = [each for block in self.blocks.values() for each in block.body]
        assignments = [each for each in statements if isinstance(each, ir.Assign)]
        self.values = {each.target.name: each.value for each in assignments}
        self.rng = next(
            each.target
            for each in assignments
            if isinstance(each.value, ir.Arg) and each.value.index == rng_index
        )
        self.mentions = collections.Counter(
            var.name for each in statements for var in each.list_vars()
        )

    def rewrite(self) -> None:
        if getattr(self.function, "is_step", False):
            self._mark_loops()
        sites = getattr(self.function, "sites", {})
        draws = [
            (block, statement)
            for _, block in sorted(self.blocks.items())
            for statement in block.body
            if self._method(statement)
        ]
        for number, (block, statement) in enumerate(draws):
            site = sites.setdefault((self.function, number), len(sites)) % tape.SITES
            statement = self._fold(block, statement)
            constant = self._insert(block, statement, ir.Const(site, statement.loc))
            self._insert(
                block, statement, self._call(block, statement, tape.at_site, self.rng, constant)
            )

    def _source(self, var: Any) -> Any:
        """What a variable was assigned, through any other names for it."""
        value = self.values.get(var.name)
        return self._source(value) if isinstance(value, ir.Var) else value

    def _is_rng(self, var: Any) -> bool:
        return self._source(var) is self.values[self.rng.name]

    def _method(self, statement: Any) -> str | None:
        """The name of the method of `rng` that a statement calls, if it does."""
        call: Any = getattr(statement, "value", None)
        if getattr(call, "op", "") != "call":
            return None
        callee = self._source(call.func)
        is_ours = getattr(callee, "op", "") == "getattr" and self._is_rng(callee.value)
        return callee.attr if is_ours else None

    def _mark_loops(self) -> None:
        """Count the rounds of each outermost `for` loop that uses `rng`."""
        for loop in find_top_level_loops(compute_cfg_from_blocks(self.blocks)):
            header = self.blocks[loop.header]
            body = (each for label in loop.body for each in self.blocks[label].body)
            uses_rng = any(self._is_rng(var) for each in body for var in each.list_vars())
            if uses_rng and any(header.find_exprs("iternext")):
                end = header.terminator
                self._insert(header, end, self._call(header, end, tape.next_mark, self.rng))

    def _fold(self, block: Any, draw: Any) -> Any:
        """Move a draw to the end of the arithmetic on it, and return its new statement."""
        name = self._method(draw)
        steps = self._arithmetic(block, draw) if name in folding.DRAWS else []
        # The two copies' laws can differ in location only if something is added that may differ.
        if not any(self._is_shift(*step) for step in steps):
            return draw
        if name == "multivariate_normal" and len(draw.value.list_vars()) != 3:  # it has a size
            return draw
        begin, finish = folding.DRAWS[name or ""]
        call = draw.value
        function = self._insert(block, draw, ir.Global("begin", begin, draw.loc))
        draw.value = ir.Expr.call(function, call.args, call.kws, draw.loc, call.vararg)
        for statement, parts in steps:
            expression = statement.value
            key, other = _operation(expression, parts)
            statement.value = self._call(block, statement, folding.OPERATIONS[key], parts, other)
        parts = self._insert(block, statement, statement.value)
        statement.value = self._call(block, statement, finish, self.rng, parts)
        if not _writes_operand(expression, key):
            return statement
        values = self._insert(block, statement, statement.value)
        made = block.body[_place(block, statement) - 1]
        statement.value = self._call(block, statement, folding.stored, other, values)
        return made

    def _arithmetic(self, block: Any, draw: Any) -> list[tuple[Any, Any]]:
        """The operations that follow a draw in its block while each result is used just once.

        Each comes with its operand that holds the draw.
        """
        steps = []
        current = draw.target
        for statement in block.body[_place(block, draw) + 1 :]:
            if self.mentions[current.name] != 2:  # its assignment, and one use
                break
            if current.name not in {var.name for var in statement.list_vars()}:
                continue
            value = getattr(statement, "value", None)
            if not isinstance(statement, ir.Assign):
                break
            if not isinstance(value, ir.Var):  # which only gives it another name
                if getattr(value, "op", "") not in ("binop", "inplace_binop"):
                    break
                if (key := _operation(value, current)[0]) not in folding.OPERATIONS:
                    break
                steps.append((statement, current))
                if _writes_operand(value, key):
                    break
            current = statement.target
        return steps

    def _is_shift(self, statement: Any, parts: Any) -> bool:
        (function, _), other = _operation(statement.value, parts)
        is_constant = isinstance(self._source(other), ir.Const)
        return function in (operator.add, operator.sub) and not is_constant

    def _insert(self, block: Any, before: Any, value: Any) -> Any:
        """Assign a value to a new variable, and return that."""
        var = ir.Var(block.scope, ir_utils.mk_unique_var("$tape"), before.loc)
        block.body.insert(_place(block, before), ir.Assign(value, var, before.loc))
        return var

    def _call(self, block: Any, before: Any, function: Any, *args: Any) -> Any:
        callee = self._insert(block, before, ir.Global("helper", function, before.loc))
        return ir.Expr.call(callee, args, (), before.loc)


def _place(block: Any, statement: Any) -> int:
    """The index of a statement. Equal ones are not the same."""
    return next(i for i, each in enumerate(block.body) if each is statement)


def _operation(expression: Any, parts: Any) -> tuple[tuple[Any, bool], Any]:
    """An expression's key in `folding.OPERATIONS`, and its other operand."""
    is_left = expression.lhs.name == parts.name
    function = expression.immutable_fn if expression.op == "inplace_binop" else expression.fn
    return (function, is_left), expression.rhs if is_left else expression.lhs


def _writes_operand(expression: Any, key: tuple[Any, bool]) -> bool:
    """Whether this is `other += draw`, or the like."""
    return expression.op == "inplace_binop" and not key[1]
