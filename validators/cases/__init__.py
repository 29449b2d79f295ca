"""Finds fixtures, reads them as cases, and records new ones."""
