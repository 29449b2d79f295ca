"""Times the alternative forms of a model on a device, and keeps the choices."""
