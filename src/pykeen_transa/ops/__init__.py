"""Each operation on tensors as one typed function, whichever back end serves it."""
