"""Times ArviZ's summary of the draws that `cargo bench --bench summary -- FILE` wrote."""

import argparse
import time

import arviz as az
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    draws = np.fromfile(parser.parse_args().file, dtype="<f8").reshape(4, 1000, -1)
    data = az.from_dict({"posterior": {"x": draws}})
    start = time.perf_counter()
    # At 0.95 the tail ESS is that of the 5% and 95% quantiles, as in Tercet.
    with az.rc_context({"stats.ci_prob": 0.95}):
        table = az.summary(data, round_to="none")
    seconds = time.perf_counter() - start
    rhat, ess = table["r_hat"].max(), table[["ess_bulk", "ess_tail"]].to_numpy().min()
    print(f"ArviZ {az.__version__}: {seconds:.1f} s; max R-hat {rhat:.6f}, min ESS {ess:.4f}")


if __name__ == "__main__":
    main()
