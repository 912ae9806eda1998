"""Bayesian networks over named discrete variables."""
