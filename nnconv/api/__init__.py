"""One module for each command: the typed functions that `import nnconv` offers."""
