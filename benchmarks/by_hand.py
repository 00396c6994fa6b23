"""Samplers of `engine.examples` with couplings written by hand, as those in custom.c are."""

import math
from typing import Any

import numpy as np

import engine


def metropolis(dimension: int = 1, scale: float = 1.0) -> engine.CustomChain:
    """The proposals have the reflection-maximal coupling. One uniform decides both acceptances."""

    def normal(rng: Any, params: Any) -> np.ndarray:
        x = np.empty(params[0])
        for i in range(len(x)):
            x[i] = rng.normal()
        return x

    # On a line, allocating the proposals would cost as much as the rest of the step.
    steps = (_line_step, _line_coupling) if dimension == 1 else (_space_step, _space_coupling)
    return engine.CustomChain(*steps, (dimension, float(scale)), initial=normal, stationary=normal)


def _log_uniform(rng: Any) -> float:
    return math.log(1 - rng.random())


def _line_step(x: np.ndarray, rng: Any, params: Any) -> None:
    x[0] = _kept(x[0], x[0] + params[1] * rng.normal(), _log_uniform(rng))


def _line_coupling(x: np.ndarray, y: np.ndarray, rng: Any, params: Any) -> None:
    noise, gap = rng.normal(), (x[0] - y[0]) / params[1]
    proposal = x[0] + params[1] * noise
    shared = _log_uniform(rng) <= -noise * gap - gap * gap / 2
    mirrored = proposal if shared else y[0] - params[1] * noise
    threshold = _log_uniform(rng)
    x[0], y[0] = _kept(x[0], proposal, threshold), _kept(y[0], mirrored, threshold)


def _kept(x: float, proposal: float, threshold: float) -> float:
    return proposal if threshold <= (x * x - proposal * proposal) / 2 else x


def _space_step(x: np.ndarray, rng: Any, params: Any) -> None:
    proposal = np.empty(len(x))
    for i in range(len(x)):
        proposal[i] = x[i] + params[1] * rng.normal()
    _accept(x, proposal, _log_uniform(rng))


def _space_coupling(x: np.ndarray, y: np.ndarray, rng: Any, params: Any) -> None:
    proposal, scale = np.empty(len(x)), params[1]
    along = square = 0.0
    for i in range(len(x)):
        noise, gap = rng.normal(), (x[i] - y[i]) / scale
        proposal[i] = x[i] + scale * noise
        along, square = along + noise * gap, square + gap * gap
    shared = _log_uniform(rng) <= -along - square / 2
    shift, threshold = 0.0 if shared else 1 + 2 * along / square, _log_uniform(rng)
    moves = threshold <= _gain(x, proposal)
    for i in range(len(x)):  # x takes its proposal as that turns into y's
        mirrored = proposal[i] + shift * (y[i] - x[i])
        x[i] = proposal[i] if moves else x[i]
        proposal[i] = mirrored
    _accept(y, proposal, threshold)


def _gain(x: np.ndarray, proposal: np.ndarray) -> float:
    """The rise in the target's log density."""
    total = 0.0
    for i in range(len(x)):
        total += (x[i] * x[i] - proposal[i] * proposal[i]) / 2
    return total


def _accept(x: np.ndarray, proposal: np.ndarray, threshold: float) -> None:
    if threshold <= _gain(x, proposal):
        for i in range(len(x)):
            x[i] = proposal[i]


def pumps() -> engine.CustomChain:
    """Each draw is coupled maximally."""
    gamma = engine.couplings.gamma

    def step(x: np.ndarray, rng: Any, params: Any) -> None:
        shapes, times, shape = params
        total = 1.0
        for i in range(10):
            x[i] = rng.gamma(shapes[i], 1 / (x[10] + times[i]))
            total += x[i]
        x[10] = rng.gamma(shape, 1 / total)

    def coupled_step(x: np.ndarray, y: np.ndarray, rng: Any, params: Any) -> None:
        shapes, times, shape = params
        for i in range(10):
            scale_x = 1 / (x[10] + times[i])
            scale_y = 1 / (y[10] + times[i])
            x[i], y[i] = gamma(rng, shapes[i], scale_x, shapes[i], scale_y)
        scale_x = 1 / (1 + x[:10].sum())
        scale_y = 1 / (1 + y[:10].sum())
        x[10], y[10] = gamma(rng, shape, scale_x, shape, scale_y)

    return engine.CustomChain(step, coupled_step, engine.examples.pumps().params)
