"""Completes a sample's inputs and expected outputs, and judges what a device gave."""
