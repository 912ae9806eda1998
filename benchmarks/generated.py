"""A large mixed table, made from a seed and written a block at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

NUMBERS = ["age", "income", "visits", "score"]
CATEGORIES = ["region", "plan", "device", "channel", "member"]
_BLOCK = 250_000


def mixed_table(n_rows, seed):
    """Return rows of three classes. Income depends on age, and plan on region, whatever the class; 2% is missing."""
    rng = np.random.default_rng(seed)
    label = rng.choice(3, n_rows, p=[0.6, 0.3, 0.1])

    def category(prefix, size, codes):
        return pa.array([f"{prefix}{i}" for i in range(size)]).take(pa.array(codes % size, mask=missing()))

    def missing():
        return rng.random(n_rows) < 0.02

    age, region = rng.normal(40 + 4 * label, 12), rng.integers(0, 12 + 4 * label)
    return pa.table(
        {
            "age": pa.array(age.round().astype(np.int64), mask=missing()),
            "income": pa.array(np.exp(rng.normal(10 + 0.02 * age + 0.2 * label, 0.4)).round(2), mask=missing()),
            "visits": rng.poisson(3 + label),
            "score": rng.normal(0.3 * label).round(4),
            "region": category("region_", 20, region),
            "plan": category("plan_", 5, region // 4 + rng.binomial(2, 0.2 + 0.2 * label)),
            "device": category("device_", 200, rng.geometric(0.05 - 0.01 * label)),
            "channel": category("channel_", 8, rng.integers(0, 8, n_rows)),
            "member": pa.array(["no", "yes"]).take((rng.random(n_rows) < 0.3 + 0.1 * label).astype(np.int64)),
            "outcome": pa.array(["stayed", "left", "paused"]).take(label),
        }
    )


def write_mixed_csv(path: Path, n_rows):
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    with pyarrow.csv.CSVWriter(path, mixed_table(1, 0).schema, write_options=options) as writer:
        for block, start in enumerate(range(0, n_rows, _BLOCK)):
            writer.write_table(mixed_table(min(_BLOCK, n_rows - start), block))
    return path
