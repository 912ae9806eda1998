"""Clusters against a known label."""

from typing import Any

import numpy as np

from oddsmith._cli.terminal import amount, fixed, percent, plain, say, say_table
from oddsmith._selection.agreement import Agreement

_MOST_ACROSS = 8


def as_json(agreement: Agreement, column: str) -> dict[str, Any]:
    return {
        "column": column,
        "adjusted_rand_index": agreement.adjusted_rand_index,
        "normalized_mutual_information": agreement.normalized_mutual_information,
        "purity": agreement.purity,
        "labels": agreement.labels,
        "counts": agreement.counts,
    }


def say_agreement(agreement: Agreement, column: str) -> None:
    say()
    say(f"Against {column}, which the fit did not see")
    say(
        f"  adjusted Rand index {fixed(agreement.adjusted_rand_index)} (1 is the same split, 0 is chance), normalised "
        f"mutual information {fixed(agreement.normalized_mutual_information)}, purity {percent(agreement.purity)}"
    )
    say()
    labels, counts = [plain(label, 24) for label in agreement.labels], agreement.counts
    if len(labels) <= _MOST_ACROSS:
        say_table(["cluster", *labels], [(k, *map(amount, line)) for k, line in enumerate(counts)])
        return
    rows = []
    for k, line in enumerate(counts):
        common = [
            f"{labels[j]} {percent(line[j] / line.sum())}" for j in np.argsort(-line, kind="stable")[:3] if line[j]
        ]
        rows.append((k, amount(line.sum()), *common, *[""] * (3 - len(common))))
    say_table(["cluster", "rows", "commonest", "second", "third"], rows)
