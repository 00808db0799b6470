"""The search in Numba, as one sweep over the candidates.

`sweep` is the loop. A form of W (`diagonal`, `full`) gives it distances, and `scoring` turns those into scores. Each of
these parts is a named tuple of arrays, with its functions beside it.
"""
