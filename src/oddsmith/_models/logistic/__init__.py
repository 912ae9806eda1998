"""Logistic regression: columns become features, and a penalised fit gives each feature a weight."""
