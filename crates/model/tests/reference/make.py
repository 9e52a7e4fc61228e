"""Writes values.json, the outside truth for the model tests.

Run it with NumPy, SciPy and mpmath installed: `python make.py`.
"""

import json
from pathlib import Path

import distributions
import operations

if __name__ == "__main__":
    groups = {
        "functions": operations.functions(),
        "arrays": operations.arrays(),
        "scalars": distributions.scalars(),
        "joint": distributions.joint(),
    }
    parts = (
        f'"{group}": {{\n'
        + ",\n".join(f'"{name}": {json.dumps(case)}' for name, case in cases.items())
        + "\n}"
        for group, cases in groups.items()
    )
    Path(__file__).with_name("values.json").write_text("{" + ",\n".join(parts) + "}\n")
