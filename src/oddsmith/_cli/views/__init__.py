"""How models and results are shown, as text and as JSON."""
