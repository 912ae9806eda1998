"""The joint probability table over named discrete variables."""
