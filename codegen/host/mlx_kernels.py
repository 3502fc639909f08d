"""Launches through `mx.fast.metal_kernel`, which writes the signature round a kernel's body."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nuvecgen.codegen.host.backend import NO_ENTRY_POINTS, Backend, Launch, row_major
from nuvecgen.codegen.host.dims import Shape

# MLX passes a shorter input as `constant`, which no kernel can write.
_LEAST_DEVICE_SIZE = 8
_COPY_THREADS = 256
_MAX_BUFFERS = 31

# No name here starts as an op's namespace does, with `nuvecgen_`.
_POINTER_CASTS = """
template <typename T, typename U>
inline device const T* input_slot_as(device const U* slot) {
  return reinterpret_cast<device const T*>(slot);
}

template <typename T, typename U>
inline constant const T* input_slot_as(constant const U* slot) {
  return reinterpret_cast<constant const T*>(slot);
}

template <typename T, typename U>
inline device T* output_slot_as(device const U* slot) {
  return reinterpret_cast<device T*>(const_cast<device U*>(slot));
}
"""
_COPY = """
const long at = thread_position_in_grid.x;
if (at < count[0]) target[at] = source[at];
"""


@dataclass(eq=False)
class _MlxBuffer:
    """MLX's arrays never change, so a launch replaces `array`, or updates a private copy."""

    shape: Shape
    dtype: Any
    is_zeroed: bool = False
    array: Any = None
    """None until a launch writes it."""
    update: Any = None
    """Set while `array` is a private copy: an output of the latest launch that changed it."""


class MlxKernels(Backend):
    noun = "an MLX array"

    def __init__(self, mx: Any, source: str) -> None:
        self.module, self.array_type = mx, mx.array
        self._header = NO_ENTRY_POINTS + source + _POINTER_CASTS
        self._kernels: dict[Any, Any] = {}
        self._copy_kernel = mx.fast.metal_kernel(
            name="nuvecgen_copy",
            input_names=["source", "count", "after"],
            output_names=["target"],
            source=_COPY,
        )

    def dtype(self, name: str) -> Any:
        dtype = getattr(self.module, "bool_" if name == "bool" else name, None)
        if dtype is None:
            raise TypeError(f"MLX has no {name}")
        return dtype

    def dtype_name(self, array: Any) -> str:
        return str(array.dtype).rpartition(".")[2]

    def checked(self, name: str, array: Any) -> Any:
        return array

    def filled(self, number: Any, shape: Shape, dtype: str) -> Any:
        # MLX reads a Python integer as an int64.
        if "int" not in dtype:
            number = complex(number) if "complex" in dtype else float(number)
        elif number >= 2**63:
            number -= 2**64
        return self.module.broadcast_to(self.module.array(number).astype(self.dtype(dtype)), shape)

    def sum(self, array: Any, axes: Shape, shape: Shape, dtype: str) -> Any:
        return array.sum(axes).reshape(shape).astype(self.dtype(dtype))

    def bind(self, array: Any) -> tuple[Any, Shape]:
        # An array has no strides until it is evaluated. MLX copies one that is not row-major.
        return _MlxBuffer(array.shape, array.dtype, array=array), row_major(array.shape)

    def allocate(self, shape: Shape, dtype: str, is_zeroed: bool) -> Any:
        return _MlxBuffer(shape, self.dtype(dtype), is_zeroed)

    def view(self, buffer: Any, shape: Shape, strides: Shape, offset: int = 0) -> Any:
        return self.module.as_strided(self.result(buffer), shape, strides, offset)

    def result(self, buffer: Any) -> Any:
        if buffer.array is None:
            buffer.array = self.module.zeros(buffer.shape, buffer.dtype)
        elif buffer.update is not None:
            copied = self._copy(buffer, math.prod(buffer.shape))
            buffer.array, buffer.update = copied.reshape(buffer.shape), None
        return buffer.array

    def launch(self, launch: Launch, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        mx = self.module
        inputs, outputs = _without_empty(inputs), _without_empty(outputs)
        updated = [b for b in outputs if b and (b.array is not None or b in inputs)]
        for buffer in updated:
            if buffer.update is None:
                self.result(buffer)
                buffer.array = self._copy(buffer, max(math.prod(buffer.shape), _LEAST_DEVICE_SIZE))

        read = [b.array if b in updated else self._readable(b) for b in inputs]
        read += [mx.array(launch.ints, mx.int64), mx.array(launch.floats or (0.0,), mx.float32)]
        reads = {f"slot_{at}": array for at, array in enumerate(read)}
        writes = {}
        for at, buffer in enumerate(outputs, len(read)):
            if buffer in updated:
                reads[f"slot_{at}"] = buffer.array
            else:
                writes[f"slot_{at}"] = buffer or _MlxBuffer((1,), mx.uint8)
        if updated:
            # MLX cannot see an update, so a token orders the launches before and after it.
            if earlier := [buffer.update for buffer in updated if buffer.update is not None]:
                reads["after"] = mx.concatenate(earlier)
            writes["token"] = _MlxBuffer((1,), mx.uint8)
        if len(reads) + len(writes) > _MAX_BUFFERS:
            raise ValueError(
                f"Under MLX, `{launch.entry}` would bind {len(reads) + len(writes)} buffers, and "
                f"Metal allows {_MAX_BUFFERS}. Split the op."
            )

        made = self._kernel(launch, (*reads,), (*writes,))(
            inputs=[*reads.values()],
            output_shapes=[buffer.shape for buffer in writes.values()],
            output_dtypes=[buffer.dtype for buffer in writes.values()],
            grid=(launch.groups * launch.threads, 1, 1),
            threadgroup=(launch.threads, 1, 1),
            init_value=0 if any(buffer.is_zeroed for buffer in writes.values()) else None,
        )
        for buffer, array in zip(writes.values(), made, strict=True):
            buffer.array = array
        for buffer in updated:
            buffer.update = writes["token"].array

    def _readable(self, buffer: Any) -> Any:
        if buffer is None:
            return self.module.array([0], self.module.uint8)
        # MLX would pass an array with no axes by reference.
        return self.result(buffer) if buffer.shape else self.result(buffer).reshape(1)

    def _copy(self, buffer: _MlxBuffer, size: int) -> Any:
        """A flat array of `size` that starts with the buffer, and shares memory with nothing."""
        mx, count = self.module, math.prod(buffer.shape)
        (copied,) = self._copy_kernel(
            inputs=[
                buffer.array if buffer.array.ndim else buffer.array.reshape(1),
                mx.array([count], mx.int64),
                self._readable(None) if buffer.update is None else buffer.update,
            ],
            output_shapes=[(size,)],
            output_dtypes=[buffer.dtype],
            grid=(-(-count // _COPY_THREADS) * _COPY_THREADS, 1, 1),
            threadgroup=(_COPY_THREADS, 1, 1),
        )
        return copied

    def _kernel(self, launch: Launch, reads: tuple[str, ...], writes: tuple[str, ...]) -> Any:
        key = launch.entry, launch.constants, reads
        if key not in self._kernels:
            body = _mlx_body(launch)
            # MLX may look a compiled kernel up by name, and two builds of an op may differ.
            digest = zlib.crc32(repr((self._header, body, reads)).encode())
            self._kernels[key] = self.module.fast.metal_kernel(
                name=f"{launch.entry}_{digest:08x}",
                input_names=[*reads],
                output_names=[*writes],
                source=body,
                header=self._header,
            )
        return self._kernels[key]


def _without_empty(buffers: Sequence[Any]) -> list[Any]:
    """An empty array has no Metal buffer, so it is bound as one that does not exist."""
    return [buffer if buffer and all(buffer.shape) else None for buffer in buffers]


def _mlx_body(launch: Launch) -> str:
    """What the file's own entry point does, on the slots that MLX declares."""
    first_output = len(launch.slot_types) - len(launch.outputs)
    arguments = [
        f"{'input' if at < first_output else 'output'}_slot_as<{type}>(slot_{at})"
        for at, type in enumerate(launch.slot_types)
    ]
    return launch.body(arguments, "threadgroup_position_in_grid.x", "thread_index_in_threadgroup")
