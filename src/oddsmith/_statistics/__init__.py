"""Sufficient statistics by group: immutable sums with no prior in them, which merge by label."""
