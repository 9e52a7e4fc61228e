"""The model suite, where its files live, and the file protocol that every sampler follows."""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Data = dict[str, Any]

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("PEERS_CACHE", Path.home() / ".cache" / "bayes-peers")).resolve()
POSTERIORDB = Path(os.environ.get("POSTERIORDB", "posteriordb")).resolve() / "posterior_database"

CHAINS = 4
DRAWS = 1000
WORKERS = 2

#: Short name to posteriordb posterior ("data-model"); None where the data is in data/.
MODELS: dict[str, str | None] = {
    "eight_schools": "eight_schools-eight_schools_noncentered",
    "earnings": "earnings-logearn_interaction",
    "diamonds": "diamonds-diamonds",
    "ark": "arK-arK",
    "garch": "garch-garch11",
    "gp_pois": "gp_pois_regr-gp_pois_regr",
    "mixture": "low_dim_gauss_mix-low_dim_gauss_mix",
    "hmm": "hmm_example-hmm_example",
    "wells": "wells_data-wells_dae_inter_model",
    "radon": "radon_all-radon_variable_intercept_noncentered",
    "irt": "irt_2pl-irt_2pl",
    "volatility": None,
}


@dataclass(frozen=True)
class Run:
    """One fit. `draws` has the columns chain, draw and then the parameters."""

    draws: pd.DataFrame
    seconds: float
    gradients: int | None = None
    divergences: int | None = None
    compile_seconds: float | None = None

    def write(self, out: Path) -> None:
        """Write draws.csv and run.json into `out`."""
        self.draws.to_csv(out / "draws.csv", index=False, float_format="%.10g")
        facts = {key: value for key, value in vars(self).items() if key != "draws"}
        (out / "run.json").write_text(json.dumps(facts))

    @classmethod
    def read(cls, out: Path) -> "Run":
        """Read what a sampler left in `out`."""
        facts = json.loads((out / "run.json").read_text())
        return cls(
            pd.read_csv(out / "draws.csv"),
            float(facts["seconds"]),
            facts.get("gradients"),
            facts.get("divergences"),
            facts.get("compile_seconds"),
        )


def draws_table(variables: Mapping[str, Any]) -> pd.DataFrame:
    """Flatten arrays shaped (chain, draw) or (chain, draw, k) into the protocol's table."""
    columns: dict[str, Any] = {}
    for name, variable in variables.items():
        values = np.asarray(variable)
        columns["chain"], columns["draw"] = np.indices(values.shape[:2]).reshape(2, -1) + 1
        if values.ndim == 2:
            columns[name] = values.ravel()
        else:
            for k in range(values.shape[2]):
                columns[f"{name}[{k + 1}]"] = values[:, :, k].ravel()
    return pd.DataFrame(columns)


def unzip(archive: Path) -> bytes:
    """The JSON file inside one of posteriordb's archives."""
    with zipfile.ZipFile(archive) as opened:
        return opened.read(archive.stem)


def write_data(model: str, folder: Path) -> Path:
    """Put the model's data, as plain JSON, in `folder`."""
    posterior = MODELS[model]
    if posterior is None:
        content = (HERE / "data" / f"{model}.json").read_bytes()
    else:
        content = unzip(POSTERIORDB / "data" / "data" / f"{posterior.split('-')[0]}.json.zip")
    path = folder / f"{model}.json"
    path.write_bytes(content)
    return path


def read_data(path: Path) -> Data:
    """Load a data file, with its lists as arrays."""
    fields = json.loads(path.read_text())
    return {key: np.array(v) if isinstance(v, list) else v for key, v in fields.items()}


def regression(model: str, data: Data) -> tuple[Array, Array]:
    """The design matrix, without an intercept column, and the response of a regression model."""
    match model:
        case "earnings":
            columns = [data["height"], data["male"], data["height"] * data["male"]]
            response = np.log(data["earn"])
        case "diamonds":
            columns = [column - column.mean() for column in data["X"].T[1:]]
            response = data["Y"]
        case "ark":
            order = data["K"]
            columns = [data["y"][order - lag : -lag] for lag in range(1, order + 1)]
            response = data["y"][order:]
        case "wells":
            scales = {"dist": 100, "arsenic": 1, "educ": 4}
            d, a, e = ((data[key] - data[key].mean()) / scale for key, scale in scales.items())
            columns = [d, a, e, d * a, d * e, a * e]
            response = data["switched"]
        case _:
            raise ValueError(f"{model} is not a regression")
    return np.array(columns, dtype=float).T, np.array(response, dtype=float)
