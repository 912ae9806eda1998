"""One file a verb, with a function of the same name."""
