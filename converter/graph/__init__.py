"""The graph that every frontend builds: its operators, types, dimensions and NumPy reference."""
