"""A graph as users bring it: its files, its labels and its splits."""
