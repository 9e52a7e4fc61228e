"""Times LOO beside ArviZ's, and the writing of draws beside CmdStan's.

Run it with the peers' Python (see benches/peers/setup.sh) as `peers.py TASK BINARY FOLDER`, where
TASK is `loo`, `compile` or `write`, BINARY is the built `workflow` benchmark and FOLDER is scratch.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import arviz as az
import numpy as np
import xarray as xr

CMDSTAN = Path(sys.prefix) / "bin" / "cmdstan"
# It only copies `count` values to its output, so the difference between two counts is the writing.
PROGRAM = """
data { int count; vector[1000] values; }
generated quantities { vector[count] x = values[1:count]; }
"""


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def tercet(binary: str, task: str, folder: Path) -> dict[str, float]:
    """What the Rust side prints."""
    output = subprocess.check_output([binary, task, folder], text=True)
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def loo(binary: str, folder: Path) -> None:
    """ArviZ gets the log likelihoods in memory; Tercet's time includes computing them."""
    ours = tercet(binary, "loo", folder)
    fit = xr.open_datatree(folder / "loo.zarr", engine="zarr")
    del fit["posterior_predictive"]
    fit.load()
    results = []
    theirs = median_seconds(lambda: results.append(az.loo(fit)), 3)
    print(f"Tercet {ours['loo']:.3f} s, ArviZ {theirs:.2f} s: {theirs / ours['loo']:.1f} times")
    print(f"elpd {ours['elpd']:.4f} and {results[0].elpd:.4f}")


def compile_stan(folder: Path) -> None:
    """Builds the program that `write` runs."""
    (folder / "copy.stan").write_text(PROGRAM)
    path = f"{sys.prefix}/bin:{os.environ['PATH']}"
    subprocess.run(["make", "-s", "-C", CMDSTAN, folder / "copy"], check=True, env={"PATH": path})


def write(binary: str, folder: Path) -> None:
    """4,000 draws of 1,000 values. CmdStan writes two chains of 2,000 at once."""
    values = np.random.default_rng(1).normal(size=1000).tolist()

    def stan(count: int, digits: int) -> float:
        (folder / "data.json").write_text(json.dumps({"count": count, "values": values}))
        sample = "sample algorithm=fixed_param num_warmup=0 num_samples=2000 data file=data.json"
        commands = [f"./copy {sample} output sig_figs={digits} file={n}.csv" for n in (1, 2)]

        def run() -> None:
            start = [
                subprocess.Popen(command.split(), cwd=folder, stdout=subprocess.DEVNULL)
                for command in commands
            ]
            if any(process.wait() for process in start):
                sys.exit("CmdStan failed")

        return median_seconds(run, 3)

    for name, seconds in tercet(binary, "write", folder).items():
        print(f"Tercet, {name}: {seconds:.3f} s")
    for digits in (8, 17):
        print(f"CmdStan, {digits} digits: {stan(1000, digits) - stan(1, digits):.3f} s")


def main() -> None:
    """Runs one task."""
    task, binary, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3]).resolve()
    folder.mkdir(exist_ok=True)
    if task == "compile":
        compile_stan(folder)
    else:
        {"loo": loo, "write": write}[task](binary, folder)


if __name__ == "__main__":
    main()
