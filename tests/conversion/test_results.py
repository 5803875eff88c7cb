import pickle
from pathlib import Path

import rmvit


def test_batch_error_survives_pickling():
    result = rmvit.Result([Path("a.png")], failures={Path("b.png"): rmvit.InputError("corrupt")})
    error = pickle.loads(pickle.dumps(rmvit.BatchError(result)))
    assert str(error) == "1 of 2 files failed" and error.result.outputs == [Path("a.png")]
    assert repr(error.result.failures[Path("b.png")]) == "InputError('corrupt')"
