"""TransA's mathematics on plain tensors. Nothing here knows PyKEEN.

Throughout, x is a residual such as h + r - t, a = |x|, and the *distance* is f = a' W a, before any root.
"""
