"""Ways around the faults of OpenVINO."""
