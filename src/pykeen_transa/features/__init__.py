"""The features of a triple: one module for each family, and `extractor.py`, which lists the families."""
