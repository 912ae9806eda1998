"""Estimating a column's rate or mean, by group, under the family that suits it."""
