"""Runs cases on devices, in worker processes."""
