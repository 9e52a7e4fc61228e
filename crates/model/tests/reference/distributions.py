"""The distributions' log densities and distribution functions, by SciPy."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats  # type: ignore[import-untyped]

Case = dict[str, Any]
Curve = Callable[[float], float]


@dataclass
class Law:
    """A distribution on numbers. `step` is 1 for counts."""

    density: Curve
    cdf: Curve
    sf: Curve
    step: int

    def mass(self, lower: float, upper: float) -> float:
        lower -= self.step
        if self.sf(lower) < 0.5:
            return self.sf(lower) - self.sf(upper)
        return self.cdf(upper) - self.cdf(lower)


def law(frozen: Any) -> Law:
    is_discrete = hasattr(frozen, "pmf")
    return Law(frozen.pmf if is_discrete else frozen.pdf, frozen.cdf, frozen.sf, int(is_discrete))


def categories(probabilities: Any) -> Any:
    return stats.rv_discrete(values=(range(len(probabilities)), probabilities))


def truncated(base: Law, lower: float, upper: float) -> Law:
    total = base.mass(lower, upper)

    def cdf(x: float) -> float:
        return max(0.0, base.mass(lower, min(x, upper))) / total

    def density(x: float) -> float:
        return base.density(x) / total if lower <= x <= upper else 0.0

    return Law(density, cdf, lambda x: 1 - cdf(x), base.step)


def censored(base: Law, lower: float, upper: float) -> Law:
    def density(x: float) -> float:
        if x == upper:
            return base.sf(upper - base.step)
        return base.cdf(lower) if x == lower else base.density(x)

    def cdf(x: float) -> float:
        return 1.0 if x >= upper else base.cdf(x)

    return Law(density, cdf, lambda x: 1 - cdf(x), base.step)


def zero_inflated(base: Law, zero: float) -> Law:
    def density(x: float) -> float:
        if x == 0:
            return zero + ((1 - zero) * base.density(0) if base.step else 0)
        return (1 - zero) * base.density(x)

    def cdf(x: float) -> float:
        return zero * (x >= 0) + (1 - zero) * base.cdf(x)

    return Law(density, cdf, lambda x: 1 - cdf(x), base.step)


def mixture(weights: Sequence[float], *parts: Law) -> Law:
    def mixed(name: str) -> Curve:
        return lambda x: sum(
            w * getattr(part, name)(x) for w, part in zip(weights, parts, strict=True)
        )

    return Law(mixed("density"), mixed("cdf"), mixed("sf"), parts[0].step)


def scalar(arguments: Sequence[Any], of: Law, points: Sequence[float]) -> Case:
    return {
        "arguments": arguments,
        "points": points,
        "values": [math.log(of.density(x)) for x in points],
        "cdf": [float(of.cdf(x)) for x in points],
        "is_discrete": of.step == 1,
    }


def scalars() -> dict[str, Case]:
    def negative_binomial(mean: float, shape: float) -> Any:
        return stats.nbinom(shape, shape / (shape + mean))

    weights, logits, cuts = [0.2, 0.5, 0.3], [0.4, -1.0, 1.1], [-1.0, 0.2, 1.5]
    ordinal = np.diff([0, *special.expit(np.array(cuts) - 0.4), 1])
    families: dict[str, tuple[list[Any], Any]] = {
        "Normal::new": ([0.5, 1.7], stats.norm(0.5, 1.7)),
        "Normal::with_variance": ([0.5, 1.7], stats.norm(0.5, 1.7**0.5)),
        "Normal::with_precision": ([0.5, 1.7], stats.norm(0.5, 1.7**-0.5)),
        "StudentT::new": ([3.5, 0.5, 1.7], stats.t(3.5, 0.5, 1.7)),
        "Cauchy::new": ([0.5, 1.7], stats.cauchy(0.5, 1.7)),
        "Laplace::new": ([0.5, 1.7], stats.laplace(0.5, 1.7)),
        "Logistic::new": ([0.5, 1.7], stats.logistic(0.5, 1.7)),
        "HalfNormal::new": ([1.7], stats.halfnorm(0, 1.7)),
        "HalfCauchy::new": ([1.7], stats.halfcauchy(0, 1.7)),
        "LogNormal::new": ([0.5, 0.8], stats.lognorm(0.8, scale=math.exp(0.5))),
        "Exponential::with_rate": ([1.7], stats.expon(scale=1 / 1.7)),
        "Exponential::with_scale": ([1.7], stats.expon(scale=1.7)),
        "Gamma::with_rate": ([2.5, 1.7], stats.gamma(2.5, scale=1 / 1.7)),
        "Gamma::with_scale": ([0.6, 1.7], stats.gamma(0.6, scale=1.7)),
        "InverseGamma::with_scale": ([2.5, 1.7], stats.invgamma(2.5, scale=1.7)),
        "Weibull::with_scale": ([2.5, 1.7], stats.weibull_min(2.5, scale=1.7)),
        "Beta::new": ([2.5, 0.7], stats.beta(2.5, 0.7)),
        "Uniform::new": ([-0.5, 1.7], stats.uniform(-0.5, 2.2)),
        "Bernoulli::new": ([0.3], stats.bernoulli(0.3)),
        "Bernoulli::logit": ([0.3], stats.bernoulli(special.expit(0.3))),
        "Bernoulli::probit": ([0.3], stats.bernoulli(special.ndtr(0.3))),
        "Binomial::new": ([0.3], stats.binom(20, 0.3)),
        "Binomial::logit": ([0.3], stats.binom(20, special.expit(0.3))),
        "Binomial::probit": ([0.3], stats.binom(20, special.ndtr(0.3))),
        "Poisson::new": ([4.5], stats.poisson(4.5)),
        "Poisson::log": ([2.5], stats.poisson(math.exp(2.5))),
        "NegativeBinomial::new": ([4.5, 1.7], negative_binomial(4.5, 1.7)),
        "NegativeBinomial::log": ([2.5, 30.0], negative_binomial(math.exp(2.5), 30)),
        "Categorical::new": ([weights], categories(weights)),
        "Categorical::logit": ([logits], categories(special.softmax(logits))),
        "OrderedLogistic::new": ([0.4, cuts], categories(ordinal)),
    }
    cases: dict[str, Case] = {}

    def add(name: str, arguments: list[Any], base: Law, points: list[float], cut: bool) -> None:
        """The family, and each way to bound it, with the bounds as further arguments."""
        cases[name] = scalar(arguments, base, points)
        if not cut:
            return
        lower, upper = points[1], points[-2]
        inside = points[1:-1] if base.step else [(lower + points[2]) / 2, *points[2:-2]]
        wrapped = {
            "above": (truncated(base, lower, math.inf), [*inside, points[-1]]),
            "below": (truncated(base, -math.inf, upper), [points[0], *inside]),
            "truncated": (truncated(base, lower, upper), inside),
            "censored": (censored(base, lower, upper), points[1:-1]),
        }
        for wrapper, (of, at) in wrapped.items():
            cases[f"{name}/{wrapper}"] = scalar([*arguments, lower, upper], of, at)

    shares = [0.004, 0.15, 0.35, 0.6, 0.8, 0.996]
    for name, (arguments, frozen) in families.items():
        points = sorted({float(f"{x:.5g}") for x in frozen.ppf(shares)})
        add(name, arguments, law(frozen), points, len(points) > 4)
    half_t = truncated(law(stats.t(3.5, 0, 1.7)), 0, math.inf)
    add("HalfStudentT::new", [3.5, 1.7], half_t, [0.01, 0.4, 0.9, 1.6, 2.7, 12.0], True)

    normal, wide, poisson = law(stats.norm(-1, 0.5)), law(stats.t(4, 2)), law(stats.poisson(2.5))
    gamma, points = law(stats.gamma(2.5, scale=1 / 1.7)), [-2.5, -1.4, -0.8, 0.4, 2.2, 7.0]
    add("mixture of two", [[0.3, 0.7], -1, 2], mixture([0.3, 0.7], normal, wide), points, True)
    unlike = mixture(weights, normal, gamma, law(stats.uniform(3, 5)))
    add("mixture of unlike supports", [weights, -1, 2.5], unlike, points, True)
    counts = mixture([0.3, 0.7], poisson, law(stats.binom(4, 0.3)))
    add("mixture of counts", [[0.3, 0.7], 2.5, 0.3], counts, [0, 1, 2, 4, 5, 7], True)
    add("zero-inflated count", [2.5, 0.3], zero_inflated(poisson, 0.3), [0, 1, 2, 6], False)
    hurdle = zero_inflated(truncated(poisson, 1, math.inf), 0.3)
    add("hurdle", [2.5, 0.3], hurdle, [0, 1, 2, 6], False)
    add("zero-inflated amount", [2.5, 0.3], zero_inflated(gamma, 0.3), [0, 0.5, 2.0], False)
    far = truncated(law(stats.norm(0.5, 1.7)), 12, 14)
    add("far tail", [0.5, 1.7], far, [12.05, 12.2, 12.6], False)
    far = truncated(poisson, 15, math.inf)
    add("far count", [2.5], far, [15, 16, 18], False)
    certain = truncated(law(stats.bernoulli(0.3)), 1, 1)
    add("certain trial", [0.3], certain, [1], False)
    return cases


def lkj(matrix: Any, shape: float) -> float:
    """Equation 16 of Lewandowski, Kurowicka and Joe (2009) normalises it."""
    size = len(matrix)
    constant = sum(
        (2 * shape - 2 + size - k) * (size - k) * math.log(2)
        + (size - k) * special.betaln(shape + (size - k - 1) / 2, shape + (size - k - 1) / 2)
        for k in range(1, size)
    )
    return float((shape - 1) * np.linalg.slogdet(matrix)[1] - constant)


def hidden_markov(initial: Any, transition: Any, states: Sequence[Any], series: Any) -> float:
    """Sums over every path."""
    emitted = [[law(state).density(x) for state in states] for x in series]
    return math.log(
        sum(
            initial[path[0]]
            * math.prod(transition[a][b] for a, b in itertools.pairwise(path))
            * math.prod(row[state] for row, state in zip(emitted, path, strict=True))
            for path in itertools.product(range(len(states)), repeat=len(series))
        )
    )


def joint() -> dict[str, Case]:
    """Distributions on vectors and matrices, each at one point."""
    mean, x = np.array([0.5, -1.0, 2.0]), np.array([0.1, 0.4, 1.3])
    scale = np.array([[2.0, 0.5, -0.3], [0.5, 1.0, 0.2], [-0.3, 0.2, 1.5]])
    matrix = np.array([[3.0, 1.0, 0.4], [1.0, 2.0, -0.6], [0.4, -0.6, 4.0]])
    correlation = np.array([[1.0, 0.3, -0.2], [0.3, 1.0, 0.5], [-0.2, 0.5, 1.0]])
    factor, weights, counts = np.linalg.cholesky(correlation), [0.2, 0.5, 0.3], [3, 0, 4]
    normal = stats.multivariate_normal(mean, scale).logpdf(x)
    other = stats.multivariate_normal(np.zeros(3), scale).logpdf(x)
    moves = [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.1, 0.15, 0.75]]
    series, few = [0.3, -1.2, 2.2, 1.9, 0.1, 0.6], [0, 3, 6, 1, 2]
    two_moves, poissons = [[0.8, 0.2], [0.4, 0.6]], [stats.poisson(1.5), stats.poisson(4)]
    table: dict[str, tuple[list[Any], Any, Any]] = {
        "MvNormal::with_covariance": ([mean, scale], x, normal),
        "MvNormal::with_cholesky": ([mean, np.linalg.cholesky(scale)], x, normal),
        "MvNormal::with_precision": ([mean, np.linalg.inv(scale)], x, normal),
        "Dirichlet::new": (
            [[0.7, 2, 3.5]],
            weights,
            stats.dirichlet([0.7, 2, 3.5]).logpdf(weights),
        ),
        "Multinomial::new": ([weights], counts, stats.multinomial(7, weights).logpmf(counts)),
        "Multinomial::logit": (
            [mean],
            counts,
            stats.multinomial(7, special.softmax(mean)).logpmf(counts),
        ),
        "Lkj::new": ([1.7], correlation, lkj(correlation, 1.7)),
        "Lkj::cholesky": (
            [1.7],
            factor,
            lkj(correlation, 1.7) + 2 * math.log(factor[0, 0]) + math.log(factor[1, 1]),
        ),
        "Wishart::with_scale": ([5.5, scale], matrix, stats.wishart(5.5, scale).logpdf(matrix)),
        "InverseWishart::with_scale": (
            [5.5, scale],
            matrix,
            stats.invwishart(5.5, scale).logpdf(matrix),
        ),
        "mixture of vectors": (
            [[0.3, 0.7], mean, scale],
            x,
            special.logsumexp([normal, other], b=[0.3, 0.7]),
        ),
        "ordered": ([0.5, 1.7], x, stats.norm(0.5, 1.7).logpdf(x).sum() + math.log(6)),
        "ordered positive": ([2.5], x, stats.gamma(2.5).logpdf(x).sum() + math.log(6)),
        "ordered truncated": (
            [0.5],
            x,
            stats.truncnorm(-0.5, 1.5, 0.5).logpdf(x).sum() + math.log(6),
        ),
        "hidden Markov": (
            [weights, moves, mean],
            series,
            hidden_markov(weights, moves, [stats.norm(m) for m in mean], series),
        ),
        "hidden Markov counts": (
            [[0.3, 0.7], two_moves, [1.5, 4]],
            few,
            hidden_markov([0.3, 0.7], two_moves, poissons, few),
        ),
    }
    return {
        name: {
            "arguments": [np.asarray(argument).tolist() for argument in arguments],
            "points": np.asarray(point).tolist(),
            "values": float(value),
            "is_discrete": np.asarray(point).dtype.kind == "i",
        }
        for name, (arguments, point, value) in table.items()
    }
