from .names import VectorSource as VectorSource
from .names import read_vectors as read_vectors
