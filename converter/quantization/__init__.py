"""What can be computed in int8, and how a model is put together from a choice for each layer."""
