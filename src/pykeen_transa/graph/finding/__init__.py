"""Finds the triples in a table, whatever format it came in. `selection.select` is the way in."""
