from pathlib import Path

import numpy as np
import onnx

from rmvit.evaluation.rvm_baseline import RvmBaseline


def test_rvm_baseline_feeds_back_recurrent_state():
    """A stub with RVM's ports: alpha is red times k, plus a tenth for each earlier frame."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 12]>
        peer (float[1,3,h,w] src, float[1,1,1,1] r1i, float[1,1,1,1] r2i, float[1,1,1,1] r3i,
              float[1,1,1,1] r4i, float[1] downsample_ratio)
          => (float[1,1,h,w] pha, float[1,1,1,1] r1o, float[1,1,1,1] r2o, float[1,1,1,1] r3o,
              float[1,1,1,1] r4o)
        <float tenth = {0.1}> {
            red, green, blue = Split<axis = 1>(src)
            scaled = Mul(red, downsample_ratio)
            pha = Add(scaled, r1i)
            r1o = Add(r1i, tenth)
            r2o = Identity(r2i)
            r3o = Identity(r3i)
            r4o = Identity(r4i)
        }""")
    onnx.save(model, "peer.onnx")
    baseline, rgb = RvmBaseline(Path("peer.onnx")), np.full((8, 1024, 3), (200, 0, 0), np.uint8)
    assert [baseline.alpha(rgb)[0, 0] for _ in range(3)][::2] == [100, 151]
    baseline.reset()
    assert baseline.alpha(rgb)[0, 0] == 100
