"""Markov chains of any order, and what follows from their transitions."""
