"""A module for each device. Its `TARGET` is what models for that device are converted with."""
