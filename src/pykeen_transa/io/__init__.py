"""Reading triples and names in any form, and writing answers. `reader.read` is the way in."""
