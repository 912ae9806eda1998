"""Classical probabilistic models for real, messy files."""
