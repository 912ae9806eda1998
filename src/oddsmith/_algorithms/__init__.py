"""Numerical methods that know nothing of columns or models."""
