"""Times whole processes: `tercet fit` beside Bambi with nutpie, and on long tables."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

FORMULA = "y ~ x + (1 | site)"
BAMBI = f"""
import sys, arviz, bambi, pandas
model = bambi.Model({FORMULA!r}, pandas.read_csv(sys.argv[1]))
draws = model.fit(inference_method="nutpie", chains=4, cores=2, random_seed=1, progressbar=False)
print(arviz.summary(draws).head(4))
"""


def simulate(path: str, rows: int) -> None:
    rng = np.random.default_rng(1)
    site, x = rng.integers(30, size=rows), rng.normal(size=rows)
    y = 2 + 0.5 * x + rng.normal(0, 0.7, size=30)[site] + rng.normal(size=rows)
    np.savetxt(path, np.c_[y, x, site], "%.6f,%.6f,s%d", header="y,x,site", comments="")


def timed(command: list[str]) -> tuple[float, float]:
    """Wall seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tercet", help="the binary")
    parser.add_argument("--bambi-runs", type=int, default=2, help="the first fills its caches")
    parser.add_argument("--rows", type=int, nargs="*", default=[250_000, 500_000, 1_000_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/table.csv"
        fit = [arguments.tercet, "fit", FORMULA, file]
        simulate(file, 1000)
        for engine in ("nuts", "gibbs", "cavi"):
            runs = [timed([*fit, "--engine", engine, "--seed", str(seed)])[0] for seed in range(5)]
            print(f"1000 rows, {engine}: median {np.median(runs):.3f} s")
        print(f"1000 rows, nuts with --out: {timed([*fit, '--out', f'{folder}/run'])[0]:.3f} s")
        for _ in range(arguments.bambi_runs):
            print(f"1000 rows, Bambi: {timed([sys.executable, '-c', BAMBI, file])[0]:.1f} s")
        for rows in arguments.rows:
            simulate(file, rows)
            seconds, peak = timed([*fit, "--seed", "1"])
            print(
                f"{rows} rows, {os.path.getsize(file) / 1e6:.1f} MB: {seconds:.2f} s, {peak:.0f} MB"
            )


if __name__ == "__main__":
    main()
