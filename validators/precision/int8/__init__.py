"""Chooses an int8 model for a device, and proves on the user's samples that it meets the rules."""
