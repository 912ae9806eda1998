"""Sequence labelling: what all taggers share, and the trigram HMM tagger."""
