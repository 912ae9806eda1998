"""Naive Bayes: exact counts, and a small tuned layer above them."""
