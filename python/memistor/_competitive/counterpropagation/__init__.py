"""Hecht-Nielsen's counterpropagation network."""
