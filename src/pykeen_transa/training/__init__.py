"""From triples to a model: settings, runs, studies and experiments."""
