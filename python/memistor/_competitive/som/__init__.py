"""Kohonen's self-organizing map (SOM), and the classifier that is built on it."""
