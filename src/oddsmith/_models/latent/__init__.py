"""What models with hidden groups share: mixtures, and the emissions of hidden Markov models."""
