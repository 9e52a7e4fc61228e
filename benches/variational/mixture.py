"""Gaussian mixtures beside scikit-learn and BayesPy, with the priors of examples/mixture.

`time PROGRAM` times an iteration of each; PROGRAM is the built `variational` benchmark.
`fixture FILE` writes the peers' fixed points for the tests.
"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from bayespy import nodes  # type: ignore[import-untyped]
from bayespy.inference import VB  # type: ignore[import-untyped]
from numpy.typing import NDArray
from sklearn.mixture import BayesianGaussianMixture  # type: ignore[import-untyped]

type Array = NDArray[np.float64]
type Labels = NDArray[np.int64]

MEAN_WEIGHT = 0.01
ITERATIONS = 10


def simulate(rows: int, side: int, components: int) -> tuple[Array, Labels]:
    """Overlapping clusters, and starting labels of which a third are random."""
    rng = np.random.default_rng(1)
    labels = rng.integers(components, size=rows)
    centres = 1.5 * rng.normal(size=(components, side))
    roots = np.eye(side) + 0.3 * rng.normal(size=(components, side, side))
    values = centres[labels] + np.einsum("rij,rj->ri", roots[labels], rng.normal(size=(rows, side)))
    start = np.where(rng.random(rows) < 1 / 3, rng.integers(components, size=rows), labels)
    return values.round(3), start


def scikit_learn(values: Array, labels: Labels, iterations: int) -> Any:
    """Fit under the joint normal-Wishart prior."""
    side, components = values.shape[1], int(labels.max()) + 1

    class FromLabels(BayesianGaussianMixture):  # type: ignore[misc]
        def _initialize_parameters(self, rows: Array, *_: Any, **__: Any) -> None:
            self._initialize(rows, np.eye(components)[labels])

    mixture = FromLabels(
        n_components=components,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1.0,
        mean_prior=np.zeros(side),
        mean_precision_prior=MEAN_WEIGHT,
        degrees_of_freedom_prior=side + 1,
        covariance_prior=np.eye(side),
        reg_covar=0.0,
        tol=0.0,
        max_iter=iterations,
    )
    with warnings.catch_warnings(action="ignore"):
        return mixture.fit(values)


def bayespy(values: Array, labels: Labels, iterations: int) -> Any:
    """Fit under independent priors, which are what its mixture node takes."""
    (rows, side), components = values.shape, int(labels.max()) + 1
    weights = nodes.Dirichlet(np.ones(components), name="weights")
    z = nodes.Categorical(weights, plates=(rows,), name="z")
    plates = (components,)
    mean = nodes.Gaussian(np.zeros(side), MEAN_WEIGHT * np.eye(side), plates=plates, name="mean")
    precision = nodes.Wishart(side + 1, np.eye(side), plates=plates, name="precision")
    y = nodes.Mixture(z, nodes.Gaussian, mean, precision)
    y.observe(values)
    z.initialize_from_value(labels)
    engine = VB(y, mean, precision, weights, z)
    engine.update(repeat=iterations, tol=-np.inf, verbose=False)
    return engine


def write_fixture(file: Path) -> None:
    values, labels = simulate(150, 3, 3)
    joint, engine = scikit_learn(values, labels, 2000), bayespy(values, labels, 500)
    peers = {
        "scikit-learn": {
            "concentrations": joint.weight_concentration_,
            "means": joint.means_,
            "precisions": joint.precisions_,
            "responsibilities": joint.predict_proba(values[:10]),
        },
        "BayesPy": {
            "concentrations": engine["weights"].phi[0],
            "means": engine["mean"].u[0],
            "precisions": engine["precision"].u[0],
            "responsibilities": engine["z"].u[0][:10],
            "elbo": engine.compute_lowerbound(),
        },
    }
    fixture: dict[str, Any] = {"values": values.T.ravel().tolist(), "labels": labels.tolist()}
    for peer, results in peers.items():
        fixture[peer] = {name: np.ravel(result).tolist() for name, result in results.items()}
    file.write_text(json.dumps(fixture, separators=(",", ":")) + "\n")


def compare(program: Path) -> None:
    values, labels = simulate(100_000, 8, 10)
    data = {"values": values.T.ravel().tolist(), "labels": labels.tolist()}
    peers: list[tuple[str, str, Callable[[Array, Labels, int], Any]]] = [
        ("scikit-learn", "joint", scikit_learn),
        ("BayesPy", "independent", bayespy),
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(data | {"side": 8, "components": 10, "iterations": ITERATIONS}, file)
        file.flush()
        for name, prior, fit in peers:
            own = json.loads(subprocess.check_output([str(program), file.name, prior]))
            seconds = []
            # The first fit warms up; the difference of the others leaves out their set-up.
            for iterations in (1, 1, 1 + ITERATIONS):
                start = time.perf_counter()
                fit(values, labels, iterations)
                seconds.append(time.perf_counter() - start)
            peer = (seconds[2] - seconds[1]) / ITERATIONS
            print(
                f"{name}: {1e3 * peer:.0f} ms an iteration; Tercet {1e3 * own['iteration']:.2f} ms,"
                f" {peer / own['iteration']:.0f}x. Its whole default fit: {own['whole']:.2f} s,"
                f" {own['whole_iterations']} iterations, converged {own['whole_converged']}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["time", "fixture"])
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    (compare if arguments.task == "time" else write_fixture)(arguments.path)


if __name__ == "__main__":
    main()
