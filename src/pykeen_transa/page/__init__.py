"""The local page on which a person looks into a model and judges its answers."""
