"""Every reach into PyKEEN, each with its reason."""
