from .reader import dataset_parts as dataset_parts
