"""Hidden Markov models with emissions of any product of families."""
