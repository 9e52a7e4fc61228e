"""Compares Tercet's Gibbs engine with JAGS on four simulated models, in ESS a second.

Both run 4 chains on 2 cores, with 200 warm-up sweeps each. Times cover reading the model, warm-up
and sampling, but not writing draws. ArviZ computes the ESS of both.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np

CHAINS, CORES, WARMUP = 4, 2, 200
Draws = dict[str, np.ndarray]

EFFECTS = """
  mu ~ dnorm(0, 0.01); beta ~ dnorm(0, 0.01); tau ~ dgamma(1, 1); tau_a ~ dgamma(1, 1)
  for (j in 1:G) { a[j] ~ dnorm(mu, tau_a) }"""
# Each model's code and monitored variables. The mixture's means are unordered, which keeps them
# conjugate for JAGS, and start in order at their true values.
MODELS = {
    "regression": (
        """for (j in 1:P) { beta[j] ~ dnorm(0, 0.01) }
        tau ~ dgamma(1, 1)
        for (i in 1:N) { y[i] ~ dnorm(inprod(X[i,], beta), tau) }""",
        "beta tau",
    ),
    "intercepts": (
        EFFECTS + "\nfor (i in 1:N) { y[i] ~ dnorm(a[g[i]] + beta * x[i], tau) }",
        "mu beta tau tau_a a",
    ),
    "crossed": (
        EFFECTS
        + """
        tau_b ~ dgamma(1, 1); for (j in 1:H) { b[j] ~ dnorm(0, tau_b) }
        for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b[h[i]] + beta * x[i], tau) }""",
        "mu beta tau tau_a tau_b a b",
    ),
    "mixture": (
        """for (k in 1:K) { one[k] <- 1; mu[k] ~ dnorm(0, 0.01); tau[k] ~ dgamma(1, 1) }
        w ~ ddirch(one)
        for (i in 1:N) { z[i] ~ dcat(w); y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }""",
        "w mu tau",
    ),
}
CENTRES = np.array([-4.0, 0.0, 4.0])


def simulate(name: str) -> dict[str, Any]:
    rng = np.random.default_rng(1)
    if name == "regression":
        design = np.column_stack([np.ones(1000), rng.normal(size=(1000, 9))])
        return {
            "N": 1000,
            "P": 10,
            "X": design,
            "y": rng.normal(design @ rng.normal(size=10)),
        }
    if name == "mixture":
        return {
            "N": 1000,
            "K": 3,
            "y": rng.normal(rng.choice(CENTRES, 1000, p=[0.3, 0.5, 0.2])),
        }
    rows = 1000 if name == "intercepts" else 2000
    x = rng.normal(size=rows)
    data: dict[str, Any] = {"N": rows, "x": x, "y": rng.normal(1 + 0.5 * x)}
    for key, count in ({"g": 85} if name == "intercepts" else {"g": 50, "h": 40}).items():
        levels = rng.integers(count, size=rows)
        data |= {key: levels + 1, key.upper(): count}
        data["y"] += rng.normal(0, 0.5, count)[levels]
    return data


def r_dump(data: dict[str, Any]) -> str:
    def value(array: np.ndarray) -> str:
        entries = f"c({','.join(map(repr, array.flatten('F').tolist()))})"
        return f"structure({entries}, .Dim=c{array.shape})" if array.ndim == 2 else entries

    return "".join(f"`{key}` <- {value(np.asarray(each))}\n" for key, each in data.items())


def run_jags(
    jags: str, folder: Path, name: str, seed: int, draws: int, has_glm: bool
) -> tuple[Draws, float]:
    def chain(number: int, writes: bool) -> None:
        start = r_dump({"mu": CENTRES}) if name == "mixture" else ""
        start += f'`.RNG.name` <- "base::Mersenne-Twister"\n`.RNG.seed` <- {10 * seed + number}\n'
        (folder / f"start{number}.R").write_text(start)
        commands = ["load glm"] * has_glm + [
            'model in "model.bug"',
            'data in "data.R"',
            "compile",
        ]
        commands += [
            f'parameters in "start{number}.R"',
            "initialize",
            f"update {WARMUP}",
        ]
        commands += [f"monitor {variable}" for variable in MODELS[name][1].split()]
        commands += [f"update {draws // CHAINS}"] + [f"coda *, stem(out{number})"] * writes
        (folder / f"run{number}").write_text("\n".join([*commands, "exit\n"]))
        subprocess.run([jags, f"run{number}"], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    def all_chains(writes: bool) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(lambda number: chain(number, writes), range(CHAINS)))
        return time.perf_counter() - start

    # The same seeds again, so that the timed run writes nothing.
    seconds = min(all_chains(False), all_chains(True))
    names = [line.split()[0] for line in (folder / "out0index.txt").read_text().splitlines()]
    chains = [np.loadtxt(folder / f"out{number}chain1.txt", usecols=1) for number in range(CHAINS)]
    values = np.stack(chains).reshape(CHAINS, len(names), -1)
    return {each: values[:, place] for place, each in enumerate(names)}, seconds


def run_tercet(binary: Path, folder: Path, name: str, seed: int, draws: int) -> tuple[Draws, float]:
    command = [
        str(binary.resolve()),
        name,
        "data.json",
        str(seed),
        str(draws),
        "draws.csv",
    ]
    environment = {"RAYON_NUM_THREADS": str(CORES)}
    seconds = float(subprocess.check_output(command, cwd=folder, env=environment))
    with (folder / "draws.csv").open() as file:
        names, table = (
            file.readline().strip().split(","),
            np.loadtxt(file, delimiter=","),
        )
    columns = list(zip(names, table.T, strict=True))[3:]
    return {each: column.reshape(CHAINS, -1) for each, column in columns}, seconds


def least_ess(draws: Draws) -> float:
    data = az.from_dict({"posterior": {"x": np.stack(list(draws.values()), axis=-1)}})
    both = [az.ess(data, method="bulk"), az.ess(data, method="tail", prob=(0.05, 0.95))]
    return min(float(ess["x"].min()) for ess in both)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="as `cargo bench --bench gibbs --no-run` prints")
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--jags", default="jags")
    parser.add_argument("--draws", type=int, default=4000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    ratios = []
    for name in options.models:
        speeds: dict[str, list[float]] = {"Tercet": [], "JAGS": [], "JAGS glm": []}
        gap = 0.0
        with tempfile.TemporaryDirectory() as temporary:
            folder, data = Path(temporary), simulate(name)
            (folder / "data.json").write_text(json.dumps(data, default=np.ndarray.tolist))
            (folder / "data.R").write_text(r_dump(data))
            (folder / "model.bug").write_text(f"model {{\n{MODELS[name][0]}\n}}\n")
            for seed in range(1, options.seeds + 1):
                case = (folder, name, seed, options.draws)
                runs = [run_tercet(options.binary, *case)]
                runs += [run_jags(options.jags, *case, has_glm) for has_glm in (False, True)]
                for speed, (draws, seconds) in zip(speeds.values(), runs, strict=True):
                    speed.append(least_ess(draws) / seconds)
                own, peer = runs[0][0], runs[2][0]
                gap = max(
                    gap,
                    *(abs(own[k].mean() - peer[k].mean()) / own[k].std() for k in peer),
                )
        medians = {key: statistics.median(each) for key, each in speeds.items()}
        ratios.append(medians["Tercet"] / max(medians["JAGS"], medians["JAGS glm"]))
        figures = ", ".join(f"{key} {speed:.0f}" for key, speed in medians.items())
        print(f"{name}: {figures}; ratio {ratios[-1]:.1f}; means differ by at most {gap:.2f} sd")
    print(f"geometric mean of the ratios: {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
