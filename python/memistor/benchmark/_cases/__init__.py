"""The case of each model, with one module per family."""
