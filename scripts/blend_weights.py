"""Computes a weighted mean of weights files, each fine-tuned from the previous one.

    python scripts/blend_weights.py OUTPUT FIRST SECOND... --shares 0.3 0.7...

Averaging partly reverses catastrophic forgetting. Independently trained weights cannot be averaged.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from rmvit.weights.weights_file import Weights

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("output", type=Path)
parser.add_argument("files", type=Path, nargs="+")
parser.add_argument("--shares", type=float, nargs="+", required=True)
arguments = parser.parse_args()
if len(arguments.shares) != len(arguments.files) or min(arguments.shares) <= 0:
    parser.error(f"--shares must have one positive value per file, got {arguments.shares}")
if arguments.output.exists():
    parser.error(f"output {arguments.output} already exists")
models = [Weights.read(path) for path in arguments.files]
if any(model.architecture != models[-1].architecture for model in models):
    parser.error("all files must have the same architecture")
tensors = {
    name: np.average([m.tensors[name] for m in models], 0, arguments.shares).astype(np.float16)
    for name in models[-1].tensors
}
replace(models[-1], tensors=tensors).write(arguments.output)
