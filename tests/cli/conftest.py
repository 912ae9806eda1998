"""Small files and models for the tests of the command line."""

import csv
import datetime
import random

import pytest


@pytest.fixture
def write_csv(tmp_path):
    def write(name, rows, **dialect):
        with open(tmp_path / name, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), **dialect)
            writer.writeheader()
            writer.writerows(rows)
        return name

    return write


@pytest.fixture
def customers(write_csv):
    """The rows of customers.csv, which has a column of every kind."""
    rng, rows = random.Random(1), []
    for i in range(120):
        left = rng.random() < 0.45
        words = ["the", "café", "was", "very", "staff,", "price", *(["slow", "bad"] if left else ["good", "fine"])]
        rows.append(
            {
                "customer_id": f"C{1000 + i}",
                "joined": str(datetime.date(2023, 1, 1) + datetime.timedelta(rng.randrange(200) + 60 * left)),
                "total spend": f"{rng.gauss(2500 + 500 * left, 600):.2f}",
                "member": "yes" if rng.random() < 0.3 + 0.4 * left else "no",
                "city": rng.choice(["Zürich", "New York", "None", *["Paris"] * (1 + 3 * left)]),
                "comment": " ".join(rng.choices(words, k=5)),
                "outcome": "left" if left else "stayed",
            }
        )
    write_csv("customers.csv", rows)
    return rows


@pytest.fixture
def customer_model(run, customers):
    assert run("train", "customers.csv", "--target", "outcome", "--folds", 0, "-o", "customers.odds").status == 0
    return "customers.odds"


@pytest.fixture
def species_model(run, penguins):
    """A model that is often wrong, so that every score has something to measure."""
    weak = "island,bill_length_mm,year"
    assert run("train", penguins, "--target", "species", "--ignore", weak, "--folds", 0, "-o", "p.odds").status == 0
    return "p.odds"
