"""The real data sets that several suites use."""

import gzip
import json
from functools import cache

import numpy as np
import pandas as pd
from harness import DATA

WORDS = r"(?u)\w+"
"""The pattern with which a peer finds the same words as oddsmith, but for a few letters and symbols beyond ASCII."""


@cache
def newsgroups(part: str) -> tuple[list[str], np.ndarray]:
    with gzip.open(DATA / "20newsgroups" / f"{part}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [row["text"] for row in rows], np.array([row["label"] for row in rows])


@cache
def adult(part: str) -> tuple[pd.DataFrame, np.ndarray]:
    path = DATA / "adult" / f"adult.{part}.gz"
    frame = pd.read_csv(path, header=None, skipinitialspace=True, na_values="?", comment="|").add_prefix("c")
    return frame.iloc[:, :-1], frame.iloc[:, -1].str.rstrip(".").to_numpy(dtype=str)
