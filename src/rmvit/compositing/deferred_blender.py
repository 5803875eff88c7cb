"""A CPU `Blender` for streams that may end after one frame."""

from typing import Any

from rmvit.compositing.array_blender import ArrayBlender
from rmvit.compositing.blender import Blender


class DeferredNumbaBlender(Blender):
    """Runs each kernel's first call in NumPy: one frame does not amortize loading Numba."""

    def __init__(self) -> None:
        self._called_kernels: set[str] = set()

    def _run_kernel(self, name: str, *arguments: Any) -> Any:
        if name not in self._called_kernels:
            self._called_kernels.add(name)
            return getattr(ArrayBlender(), name)(*arguments)
        from rmvit.compositing.numba_blender import NumbaBlender

        return getattr(NumbaBlender(), name)(*arguments)

    def refine_alpha(self, coefficients: Any, planes: Any) -> Any:
        return self._run_kernel("refine_alpha", coefficients, planes)

    def blend_planes(self, inputs: Any, alpha: Any) -> Any:
        return self._run_kernel("blend_planes", inputs, alpha)

    def refine_and_blend(self, coefficients: Any, inputs: Any) -> Any:
        return self._run_kernel("refine_and_blend", coefficients, inputs)
