"""Reads labeled datasets for training and evaluation. Does not import torch."""
