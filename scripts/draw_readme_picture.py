"""Draws docs/images/penguins.png, the README's picture, from the built-in example."""

from importlib.resources import files
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import oddsmith as od

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "penguins.png"


def main() -> None:
    birds = pd.read_csv(str(files("oddsmith._cli") / "examples" / "penguins.csv"))
    X, y = birds.drop(columns=["species", "year"]), birds["species"]
    explanations = od.NaiveBayes().fit(X[::2], y[::2]).explain(X[1::2].dropna())
    close = min(explanations, key=lambda explanation: abs(explanation.probability - 0.93))
    sizes = X.select_dtypes("number").dropna()
    clusters = od.Mixture(3).fit(sizes)

    figure = Figure((9.6, 3.3), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(1.15, 1), wspace=0.04)
    od.plot.waterfall(close, ax=left.add_subplot())
    od.plot.projection(clusters, sizes, columns=["flipper_length_mm", "bill_length_mm"], ax=right.add_subplot())
    left.suptitle("Why this prediction?", size=11, weight="bold")
    right.suptitle("Which groups are there?", size=11, weight="bold")
    figure.savefig(PICTURE, dpi=130)
    Image.open(PICTURE).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        PICTURE, optimize=True
    )


if __name__ == "__main__":
    main()
