"""Converts a model to a narrower precision, and holds the result to the user's rules."""
