"""Inference back ends: OpenVINO for CPUs, and PyTorch for CUDA and Apple GPUs."""
