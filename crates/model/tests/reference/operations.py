"""The operations' values: functions of numbers by mpmath, of arrays by NumPy and SciPy."""

from collections.abc import Callable, Sequence
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np
from scipy import linalg, signal, special  # type: ignore[import-untyped]

Case = dict[str, Any]
Function = Callable[..., Any]

mp.mp.dps = 400
REAL = [-30.0, -2.5, -0.3, -1e-9, 0.0, 1e-9, 0.7, 3.0, 25.0]
POSITIVE = [1e-9, 0.03, 0.7, 1.3, 2.5, 11.9, 12.1, 400.0]
UNIT = [-0.999, -0.4, 0.0, 1e-9, 0.3, 0.95]
NOT_ZERO = [-30.0, -2.5, -0.3, 1e-3, 0.7, 3.0, 25.0]
OTHER = [1.5, -0.7, 2.0, 0.25, -3.0, 3.5, 0.5]


def pointwise(function: Function, *arguments: Sequence[float]) -> Case:
    values = [float(function(*map(mp.mpf, row))) for row in zip(*arguments, strict=True)]
    return {"arguments": arguments, "values": values}


def functions() -> dict[str, Case]:
    unary: dict[str, tuple[Function, Sequence[float]]] = {
        "neg": (lambda x: -x, REAL),
        "exp": (mp.exp, REAL),
        "exp_m1": (mp.expm1, REAL),
        "ln": (mp.log, POSITIVE),
        "ln_1p": (mp.log1p, UNIT),
        "sqrt": (mp.sqrt, POSITIVE),
        "recip": (lambda x: 1 / x, NOT_ZERO),
        "abs": (abs, NOT_ZERO),
        "square": (lambda x: x * x, REAL),
        "sin": (mp.sin, REAL),
        "cos": (mp.cos, REAL),
        "tan": (mp.tan, REAL),
        "asin": (mp.asin, UNIT),
        "acos": (mp.acos, UNIT),
        "atan": (mp.atan, REAL),
        "sinh": (mp.sinh, REAL),
        "cosh": (mp.cosh, REAL),
        "tanh": (mp.tanh, REAL),
        "asinh": (mp.asinh, REAL),
        "acosh": (mp.acosh, [1.001, 1.5, 40.0]),
        "atanh": (mp.atanh, UNIT),
        "ln_gamma": (lambda x: mp.log(abs(mp.gamma(x))), [-2.3, -0.5, *POSITIVE]),
        "phi": (mp.ncdf, [-12.0, -2.5, 0.0, 0.7, 5.0]),
        "ln_phi": (lambda x: mp.log(mp.ncdf(x)), [-200.0, -30.5, -29.5, *REAL[1:-1], 9.0]),
        "logistic": (mp.sigmoid, REAL),
        "logit": (lambda x: mp.log(x / (1 - x)), [1e-9, 0.3, 0.6, 0.999]),
        "softplus": (lambda x: mp.log1p(mp.exp(x)), [*REAL, 900.0]),
        "ln_1m_exp": (lambda x: mp.log(-mp.expm1(x)), [-40.0, -0.7, -0.69, -1e-9]),
        "cube": (lambda x: x**3, REAL),
        "inverse square": (lambda x: x**-2, NOT_ZERO),
        "power of a half": (mp.sqrt, POSITIVE),
        "ln logistic": (lambda x: mp.log(mp.sigmoid(x)), [-900.0, *REAL]),
        "ln complement": (lambda x: mp.log(mp.sigmoid(-x)), [*REAL, 900.0]),
    }
    binary: dict[str, tuple[Function, Sequence[float]]] = {
        "add": (lambda a, b: a + b, NOT_ZERO),
        "subtract": (lambda a, b: a - b, NOT_ZERO),
        "multiply": (lambda a, b: a * b, NOT_ZERO),
        "divide": (lambda a, b: a / b, NOT_ZERO),
        "weigh": (lambda a, b: a * b, NOT_ZERO),
        "pow": (lambda a, b: a**b, POSITIVE[1:]),
        "log_add_exp": (lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), NOT_ZERO),
        "max": (max, NOT_ZERO),
        "min": (min, NOT_ZERO),
        "less": (lambda a, b: a < b, NOT_ZERO),
        "greater": (lambda a, b: a > b, NOT_ZERO),
        "select": (lambda a, b: mp.log(a) if a > 0 else mp.sqrt(-a) * b, NOT_ZERO),
        "elementwise": (mp.hypot, NOT_ZERO),
    }
    cases = {name: pointwise(function, x) for name, (function, x) in unary.items()}
    return cases | {name: pointwise(function, x, OTHER) for name, (function, x) in binary.items()}


def varying_recurrence(inputs: Any, first: Any, second: float) -> Any:
    size = len(inputs)
    system = np.eye(size) - np.diag(first[1:], -1) - second * np.eye(size, k=-2)
    return np.linalg.solve(system, inputs)


def arrays() -> dict[str, Case]:
    rng = np.random.default_rng(1)

    def normal(*shape: int) -> Any:
        return rng.normal(size=shape).round(2)

    v, w, u, a, b = normal(4), normal(4), normal(3), normal(3, 4), normal(4, 2)
    tall, long, square = normal(150, 3), normal(150), normal(4, 4)
    lower = np.tril(square) + 3 * np.eye(4)
    places = np.arange(150) * 7 % 3
    sparse = np.array([[(i + j) % 3 * ((i * j) % 4 == 1) for j in range(4)] for i in range(150)])
    table: dict[str, tuple[Function, list[Any]]] = {
        "broadcast rows": (lambda a, v: a * v, [a, v]),
        "broadcast columns": (lambda a, u: a - u[:, None], [a, u]),
        "outer": (np.outer, [u, v]),
        "sum": (np.sum, [long]),
        "mean": (np.mean, [a]),
        "row_sums": (lambda a: a.sum(axis=1), [tall]),
        "log_sum_exp": (special.logsumexp, [long + 800]),
        "log_sum_exp rows": (lambda a: special.logsumexp(a, axis=1), [tall]),
        "softmax": (special.softmax, [v]),
        "softmax rows": (lambda a: special.softmax(a, axis=1), [a]),
        "at": (lambda v: v[2], [v]),
        "at list": (lambda u: u[places], [u]),
        "at row": (lambda a: a[140], [tall]),
        "at rows": (lambda a: a[[2, 0, 2]], [a]),
        "slice": (lambda v: v[3:140] * v[5:142], [long]),
        "slice rows": (lambda a: a[1:], [a]),
        "column": (lambda a: a[:, 1], [a]),
        "transpose": (np.transpose, [a]),
        "reshape": (lambda a: a.reshape((6, 2), order="F"), [a]),
        "diagonal": (np.diag, [square]),
        "add_diagonal": (lambda a, v: a + np.diag(v), [square, v]),
        "stack": (lambda v, u: np.hstack([v, u[0], 1.5, u]), [v, u]),
        "columns": (lambda v, w: np.column_stack([np.ones(4), v, w]), [v, w]),
        "rows": (lambda v, w: np.vstack([v, w]), [v, w]),
        "dot vectors": (np.dot, [v, w]),
        "dot matrix vector": (np.dot, [tall, u]),
        "dot vector matrix": (np.dot, [u, a]),
        "dot matrices": (np.dot, [a, b]),
        "dot sparse": (lambda b: sparse @ b, [b]),
        "dot reshaped sparse": (lambda u: sparse.reshape((200, 3), order="F") @ u, [u]),
        "cholesky": (np.linalg.cholesky, [lower @ lower.T]),
        "solve_lower": (lambda m, b: linalg.solve_triangular(m, b, lower=True), [lower, b]),
        "solve_lower_transposed": (lambda m, v: linalg.solve_triangular(m.T, v), [lower, v]),
        "cumulative_sum": (np.cumsum, [long]),
        "recur": (lambda x, c: signal.lfilter([1], [1, -c], x), [long, np.array(0.8)]),
        "recur varying": (varying_recurrence, [long, normal(150) / 3, np.array(-0.4)]),
        "apply": (np.convolve, [v, u]),
    }
    return {
        name: {
            "arguments": [argument.tolist() for argument in arguments],
            "values": np.asarray(function(*arguments)).tolist(),
        }
        for name, (function, arguments) in table.items()
    }
