"""Opens the Zarr stores in the given folder with ArviZ, and compares its results with Tercet's."""

import csv
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version-1"
SITES = ["north", "</td><img src=x>", "Zürich, CH"]
RENAMED = {"../up": "..%2Fup", "draw": "%64raw"}


def open_store(path: Path) -> Any:
    """The store, which must open without a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return xr.open_datatree(path, engine="zarr").load()


def read_csv(path: Path) -> tuple[list[str], Any]:
    """The names and values, without the index columns."""
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return header[3:], np.array([[float(cell) for cell in row[3:]] for row in rows])


def column(group: Any, name: str) -> Any:
    """The draws of one value, by chain and draw."""
    variable, _, index = name.removesuffix("]").partition("[")
    array = group[RENAMED.get(variable, variable)]
    if not index:
        return array
    labels = [index] if variable == "effect" else [int(part) for part in index.split(",")]
    return array.sel(dict(zip(array.dims[2:], labels, strict=True)), drop=True)


def check_values(folder: Path, fit: Any) -> None:
    """Every group holds the bits that the CSV files do, in the right places."""
    for group, file in [
        (fit.posterior, folder / "draws.csv"),
        (fit.posterior_predictive, folder / "predicted.csv"),
        (fit.log_likelihood, folder / "fit-log-likelihood.csv"),
        (open_store(folder / "bare.zarr").posterior, folder / "draws.csv"),
        (open_store(FIXTURES / "fit.zarr").posterior, FIXTURES / "draws.csv"),
    ]:
        names, values = read_csv(file)
        found = [column(group, name).values.ravel() for name in names]
        assert_array_equal(np.transpose(found), values)
    assert fit.posterior["effect"].dims == ("chain", "draw", "site")
    assert list(fit.posterior["site"].values) == SITES
    means = fit.posterior["m"].mean(["chain", "draw"])
    assert_allclose(means, [[11, 12, 13], [21, 22, 23]], atol=0.01)
    assert fit.sample_stats["diverging"].dtype == bool
    assert fit.observed_data["y"].shape == (120,)
    assert az.bfmi(fit)["energy"].min() > 0.3

    chunked = open_store(folder / "chunked.zarr")
    exact = -0.5 * (np.log(2 * np.pi) + chunked.posterior["x1"] ** 2)
    assert abs(chunked.log_likelihood["y"] - exact).max(skipna=False) < 1e-12


def check_summary(fit: Any, expected: dict[str, Any]) -> None:
    """ArviZ's table has Tercet's numbers."""
    columns = [column(fit.posterior, name) for name in expected["names"]]
    values = xr.Dataset({f"v{place}": draws for place, draws in enumerate(columns)})
    table = az.summary(values, ci_prob=0.9, ci_kind="eti", round_to="none")
    titles = [
        "mean",
        "sd",
        "eti90_lb",
        "eti90_ub",
        "mcse_mean",
        "ess_bulk",
        "ess_tail",
        "r_hat",
    ]
    table["ess_tail"] = [az.ess(values, method="tail", prob=(0.05, 0.95))[n] for n in values]
    assert_allclose(table[titles].to_numpy(dtype=float), expected["summary"], rtol=1e-5)
    assert len(az.summary(fit)) == len(expected["names"])


def check_loo(fit: Any, other: Any, expected: dict[str, Any]) -> None:
    """ArviZ smooths one draw fewer than R and Tercet do."""
    loo = az.loo(fit, pointwise=True)
    elpd, k = np.transpose(expected["pointwise"])
    assert_allclose(loo.elpd_i, elpd, atol=2e-4)
    assert_allclose(loo.pareto_k, k, atol=0.05)
    assert_allclose([loo.elpd, loo.se, loo.p], expected["loo"], atol=2e-3)
    worse = az.compare({"fit": fit, "other": other}, round_to="none").loc["other"]
    # Here alone it divides the variance by n, not n - 1.
    found = [-abs(worse["elpd_diff"]), worse["dse"] * np.sqrt(len(elpd) / (len(elpd) - 1))]
    assert_allclose(found, expected["difference"], atol=2e-3)
    print(f"ArviZ {az.__version__}: elpd {loo.elpd:.5f}, Tercet's {expected['loo'][0]:.5f}")


def main() -> None:
    """Runs every check."""
    folder = Path(sys.argv[1])
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    fit = open_store(folder / "fit.zarr")
    check_values(folder, fit)
    check_summary(fit, expected)
    check_loo(fit, open_store(folder / "other.zarr"), expected)


if __name__ == "__main__":
    main()
