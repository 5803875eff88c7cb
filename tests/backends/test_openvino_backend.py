from unittest.mock import Mock

import pytest

from rmvit.backends.openvino_backend import ov, select_precision


@pytest.mark.parametrize(
    ("capabilities", "default", "expected"),
    [(["BF16"], "bf16", "bf16"), (["BF16"], "f32", "f32"), (["FP16"], "f16", "f32")],
    ids=["avx512_bf16", "avx2_vnni_2", "arm"],
)
def test_bf16_is_selected_only_where_it_is_the_default(capabilities, default, expected):
    properties = {
        "OPTIMIZATION_CAPABILITIES": capabilities,
        "INFERENCE_PRECISION_HINT": ov.Type.f32,
    }
    core = Mock(get_property=lambda device, name: properties[name])
    # The CPU plugin computes its default precision when any property is set.
    core.set_property = lambda *_: properties.update(
        INFERENCE_PRECISION_HINT=getattr(ov.Type, default)
    )
    assert select_precision(core) == getattr(ov.Type, expected)
