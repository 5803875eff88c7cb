"""The RMViT network in PyTorch, one block per file.

Feature maps are (N, C, H, W). B sequences of T frames are flattened time-major: N = T * B.
"""
