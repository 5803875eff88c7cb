"""The weights file format and the architecture that it describes. Does not import torch."""
