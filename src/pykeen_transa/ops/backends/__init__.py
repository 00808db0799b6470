"""The implementations of the operations."""
