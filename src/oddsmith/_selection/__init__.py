"""Measuring models on rows they have not seen."""
