"""The query engine: exact ranks and top-k. `engine.py` is the way in."""
