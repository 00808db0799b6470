"""Plain torch operations, for any device and dtype."""
