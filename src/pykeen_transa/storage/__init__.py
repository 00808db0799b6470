"""The model folder: `folder` writes and reads it safely, and `contents` says what is in it."""
