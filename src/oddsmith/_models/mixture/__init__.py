"""Finite mixtures of any product of families."""
