"""Only what the first release's pickles look for under this name."""
