"""Columns, vocabularies and tokens: what users pass in, checked once and turned into trusted arrays."""
