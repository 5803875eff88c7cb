"""Types and helpers that every layer uses: frames, sizes, options, errors and output paths."""
