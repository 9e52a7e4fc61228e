"""The error and time of each approximation on the suite, alone or beside CmdStan's, on one core.

Run it with benches/peers on PYTHONPATH and POSTERIORDB set, as that folder's README describes.
LEAVE_OUT is a regular expression for the names of parameters that are not to be judged.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import pandas as pd

from samplers.cmdstan import build
from suite import HERE, MODELS, write_data

METHODS = ["cavi", "advi", "meanfield", "fullrank", "pathfinder", "laplace"]
#: CmdStan's options for each method, with a place for the number of draws to write.
STAN = {
    "advi": "variational algorithm=meanfield output_samples={}",
    "meanfield": "variational algorithm=meanfield output_samples={}",
    "fullrank": "variational algorithm=fullrank output_samples={}",
    "pathfinder": "pathfinder num_psis_draws={}",
}
START_UP = "sample algorithm=fixed_param num_samples=1 num_warmup=0 adapt engaged=0"
DRAWS = 4000


@dataclass(frozen=True)
class Result:
    """The worst error in a mean, in reference sds, and the worst ratio of sds either way."""

    mean: float
    ratio: float
    seconds: float
    mark: str = ""

    def __str__(self) -> str:
        return f"{self.mean:.2g} / {self.ratio:.3g} / {1e3 * self.seconds:,.0f}{self.mark}"


def judge(model: str, found: pd.DataFrame, seconds: float, mark: str = "") -> Result:
    reference = pd.read_csv(HERE / "reference" / f"{model}.csv", index_col="parameter")
    reference = reference[~reference.index.str.match(os.environ.get("LEAVE_OUT", "$"))]
    found = found.loc[reference.index].astype(float).fillna(np.inf)
    means = (found["mean"] - reference["mean"]).abs() / reference["sd"]
    ratios = found["sd"] / reference["sd"]
    return Result(means.max(), max(ratios.max(), (1 / ratios).max()), seconds, mark)


def tercet(program: Path, model: str, data: Path, method: str, seed: int) -> Result | None:
    command = [str(program), model, str(data), method, str(seed)]
    one_core = os.environ | {"RAYON_NUM_THREADS": "1"}
    run = subprocess.run(command, capture_output=True, env=one_core, check=False)
    if run.returncode:
        return None
    fit = json.loads(run.stdout)
    found = pd.DataFrame.from_dict(fit["moments"], orient="index", columns=["mean", "sd"])
    mark = "" if fit["reliable"] else " !" if fit["converged"] else " !!"
    return judge(model, found, fit["seconds"], mark)


def cmdstan(model: str, data: Path, method: str, seed: int) -> Result | None:
    """The time is of a replay that writes one draw, less the time to start and read the data."""
    output = data.with_suffix(".csv")
    command = [str(build(model)[0]), "random", f"seed={seed}", "data", f"file={data}"]
    command += ["output", f"file={output}", "refresh=0"]

    def seconds(options: str) -> float:
        start = time.perf_counter()
        subprocess.run([*command, *options.split()], capture_output=True, check=True)
        return time.perf_counter() - start

    try:
        seconds(STAN[method].format(DRAWS))
        draws = pd.read_csv(output, comment="#").tail(DRAWS)
        elapsed = seconds(STAN[method].format(1)) - seconds(START_UP)
    except subprocess.CalledProcessError:
        return None
    draws = draws.rename(columns=lambda name: re.sub(r"\.(\d+)$", r"[\1]", name))
    return judge(model, pd.DataFrame({"mean": draws.mean(), "sd": draws.std()}), elapsed)


def typical(results: list[Result | None]) -> Result | None:
    """The medians over the seeds that gave a fit, and the commonest mark."""
    fits = [result for result in results if result]
    if not fits:
        return None
    mean, ratio = median(fit.mean for fit in fits), median(fit.ratio for fit in fits)
    mark = sorted(fit.mark for fit in fits)[len(fits) // 2]
    failed = f" ({len(results) - len(fits)} failed)" if len(fits) < len(results) else ""
    return Result(mean, ratio, median(fit.seconds for fit in fits), mark + failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built `variational` benchmark")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cmdstan", action="store_true", help="run CmdStan's methods too")
    arguments = parser.parse_args()
    seeds, speeds = range(1, arguments.seeds + 1), {method: list[float]() for method in STAN}
    with tempfile.TemporaryDirectory() as folder:
        for model in arguments.models:
            data, cells = write_data(model, Path(folder)), [model]
            for method in arguments.methods:
                own = typical([tercet(arguments.program, model, data, method, at) for at in seeds])
                cells.append(str(own or "refused"))
                if arguments.cmdstan and method in STAN:
                    peer = typical([cmdstan(model, data, method, seed) for seed in seeds])
                    cells.append(str(peer or "failed"))
                    speeds[method] += [peer.seconds / own.seconds] if own and peer else []
            print("|", " | ".join(cells), "|", flush=True)
    for method, ratios in speeds.items():
        if ratios:
            print(f"{method}: {geometric_mean(ratios):.1f}x as fast over {len(ratios)} models")


if __name__ == "__main__":
    main()
