"""Launches through `mx.fast.metal_kernel`, which writes the signature round a kernel's body."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nuvecgen.codegen.host.backend import Backend, Launch, row_major
from nuvecgen.codegen.host.dims import Shape
from nuvecgen.codegen.host.late_strides import LateWork
from nuvecgen.codegen.host.mlx_writes import (
    COPY,
    LOG_WORDS,
    WRITE_LOG,
    logged_body,
    with_logged_writes,
)

_OLDEST_MLX = (0, 32, 5)
# MLX passes a shorter input as `constant`, which no kernel can write.
_LEAST_DEVICE_SIZE = 8
_LONGEST_AXIS = 2**31 - 1
_COPY_THREADS = 256
_MAX_BUFFERS = 31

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


class Blank(NamedTuple):
    """Stands for an array, in the checks of a call and in a trace."""

    shape: Any
    dtype: Any
    array: Any = None


@dataclass(eq=False)
class _MlxBuffer:
    """MLX's arrays never change, so a launch replaces `array`, or updates a private copy."""

    shape: Shape
    dtype: Any
    is_zeroed: bool = False
    array: Any = None
    """None until a launch writes it."""
    update: Any = None
    """Set while `array` is a private copy: an output of the latest launch that used it."""
    is_callers: bool = False
    """Whether `array` came from outside, and so may have any strides."""


class MlxKernels(Backend):
    noun = "an MLX array"
    planner = LateWork

    def __init__(self, mx: Any, source: str) -> None:
        if tuple(map(int, re.findall(r"\d+", mx.__version__)[:3])) < _OLDEST_MLX:
            raise RuntimeError(
                f"These kernels need MLX {'.'.join(map(str, _OLDEST_MLX))} or later, and this is "
                f"{mx.__version__}, in which `mx.vmap` and `mx.jvp` fail on them. Run: "
                "pip install --upgrade mlx"
            )
        self.module, self.array_type, self._source = mx, (mx.array, Blank), source
        self._kernels: dict[Any, Any] = {}
        self._copy_kernel = mx.fast.metal_kernel(
            name="nuvecgen_copy",
            input_names=["source", "count", "after"],
            output_names=["target"],
            source=COPY,
        )

    def do(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        """All work on arrays comes through here, where a trace can note it down instead."""
        return function(*arguments, **keywords)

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
        return self.do(_filled, self.module, number, shape, dtype, self.dtype(dtype))

    def sum(self, array: Any, axes: Shape, shape: Shape, dtype: str) -> Any:
        return array.sum(axes).reshape(shape).astype(self.dtype(dtype))

    def bind(self, array: Any) -> tuple[Any, Shape]:
        own = array.array if isinstance(array, Blank) else array
        buffer = _MlxBuffer(array.shape, array.dtype, array=own, is_callers=True)
        return buffer, row_major(array.shape)

    def row_major(self, array: Any, aligned: Shape, shape: Shape) -> Any:
        """The launch that needs it so makes it contiguous."""
        if tuple(array.shape) == shape:
            return array
        own = self.do(self.module.reshape, self.bind(array)[0].array, aligned)
        return Blank(shape, array.dtype, self.do(self.module.broadcast_to, own, shape))

    def allocate(self, shape: Shape, dtype: str, is_zeroed: bool) -> Any:
        if len(shape) == 1:
            _check_length(shape[0])
        return _MlxBuffer(shape, self.dtype(dtype), is_zeroed)

    def view(self, buffer: Any, shape: Shape, strides: Shape, offset: int = 0) -> Any:
        return self.do(self.module.as_strided, self.result(buffer), shape, strides, offset)

    def result(self, buffer: Any) -> Any:
        if buffer.array is None:
            buffer.array = self.do(self.module.zeros, buffer.shape, buffer.dtype)
        elif buffer.update is not None:
            # MLX puts no barrier between a write that it cannot see and a reader of its own.
            copied = self._copy(buffer, math.prod(buffer.shape))
            buffer.array, buffer.update = self.do(self.module.reshape, copied, buffer.shape), None
        return buffer.array

    def launch(self, launch: Launch, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if launch.copies:
            for name, buffer in zip(launch.copies, outputs, strict=True):
                source = inputs[launch.inputs.index(name)].array
                buffer.array = self.do(self.module.reshape, source, buffer.shape)
                buffer.is_callers = True
            return
        inputs, outputs = _without_empty(inputs), _without_empty(outputs)
        if launch.log_size and outputs[0] and _is_worth_logging(launch, inputs, outputs[0]):
            self._launch_logged(launch, inputs, outputs[0])
        else:
            self._launch_direct(launch, inputs, outputs)

    def _launch_logged(self, launch: Launch, inputs: Sequence[Any], target: Any) -> None:
        word, bits = LOG_WORDS[target.dtype.size]
        launch = replace(launch, ints=(*launch.ints, math.prod(target.shape)))
        shape = (launch.groups * launch.threads * launch.log_size,)
        dtypes = {"places": "uint32", "masks": word, "values": word}
        log = {name: self.allocate(shape, dtype, False) for name, dtype in dtypes.items()}
        self._run(launch, inputs, {}, log, bits)
        target.array = self.do(with_logged_writes, target.array, *(b.array for b in log.values()))

    def _launch_direct(self, launch: Launch, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        updated = [b for b in outputs if b and (b.array is not None or b in inputs)]
        for buffer in updated:
            if buffer.update is None:
                self.result(buffer)
                size = max(math.prod(buffer.shape), _LEAST_DEVICE_SIZE)
                buffer.array, buffer.is_callers = self._copy(buffer, size), False
        reads, writes = {}, {}
        for at, buffer in enumerate(outputs, len(inputs) + 2):
            if buffer in updated:
                reads[f"slot_{at}"] = buffer.array
            else:
                writes[f"slot_{at}"] = buffer or self.allocate((1,), "uint8", False)
        if not updated and len(launch.slot_types) + 2 > _MAX_BUFFERS:
            for buffer in filter(None, inputs):
                self.result(buffer)
        private = [*updated, *(b for b in inputs if b and b.update is not None)]
        if private:
            # MLX cannot see an update, so a token orders each launch that uses a private copy.
            if earlier := {id(b.update): b.update for b in private if b.update is not None}:
                reads["after"] = self.do(self.module.concatenate, [*earlier.values()])
            writes["token"] = self.allocate((1,), "uint8", False)
        self._run(launch, inputs, reads, writes)
        for buffer in private:
            buffer.update = writes["token"].array

    def _run(
        self, launch: Launch, inputs: Sequence[Any], reads: Any, writes: Any, bits: str = ""
    ) -> None:
        mx, slots = self.module, len(inputs) + 2 + len(reads) + len(writes)
        if slots > _MAX_BUFFERS:
            raise ValueError(
                f"Under MLX, `{launch.entry}` would bind {slots} buffers, and "
                f"Metal allows {_MAX_BUFFERS}. Split the op."
            )
        if slots + len(launch.strided) > _MAX_BUFFERS:
            launch = replace(launch, variants=(), strided=frozenset())
        read = [self._readable(buffer) for buffer in inputs]
        for at, own in enumerate(inputs if launch.variants else ()):
            if own and own.is_callers and at not in launch.strided and math.prod(own.shape) > 1:
                read[at] = self.do(mx.contiguous, read[at])
        for at, own in enumerate(inputs if launch.needs_device else ()):
            if at not in launch.strided and (not own or math.prod(own.shape) < _LEAST_DEVICE_SIZE):
                read[at] = self.do(_lengthened, mx, read[at])
        read.append(self.do(mx.array, launch.ints, mx.int64))
        read.append(self.do(mx.array, launch.floats or (0.0,), mx.float32))
        reads = {f"slot_{at}": array for at, array in enumerate(read)} | reads
        made = self.do(
            self._kernel(launch, (*reads,), (*writes,), bits),
            inputs=[*reads.values()],
            output_shapes=[buffer.shape for buffer in writes.values()],
            output_dtypes=[buffer.dtype for buffer in writes.values()],
            grid=(launch.groups * launch.threads, 1, 1),
            threadgroup=(launch.threads, 1, 1),
            init_value=0 if any(buffer.is_zeroed for buffer in writes.values()) else None,
        )
        for at, buffer in enumerate(writes.values()):
            buffer.array = made[at]

    def _readable(self, buffer: Any) -> Any:
        if buffer is None:
            return self.do(self.module.array, [0], self.module.uint8)
        array = self.result(buffer) if buffer.update is None else buffer.array
        # MLX would pass an array with no axes by reference.
        return array if buffer.shape else self.do(self.module.reshape, array, (-1,))

    def _copy(self, buffer: _MlxBuffer, size: int) -> Any:
        """A flat array of `size` that starts with the buffer, and shares memory with nothing."""
        mx, count = self.module, math.prod(buffer.shape)
        _check_length(size + _COPY_THREADS)
        return self.do(
            self._copy_kernel,
            inputs=[
                self._readable(buffer),
                self.do(mx.array, [count], mx.int64),
                self._readable(None) if buffer.update is None else buffer.update,
            ],
            output_shapes=[(size,)],
            output_dtypes=[buffer.dtype],
            grid=(-(-count // _COPY_THREADS) * _COPY_THREADS, 1, 1),
            threadgroup=(_COPY_THREADS, 1, 1),
        )[0]

    def _kernel(
        self, launch: Launch, reads: tuple[str, ...], writes: tuple[str, ...], bits: str
    ) -> Any:
        key = launch.entry, launch.constants, launch.variants, reads, bits and len(launch.ints)
        if key not in self._kernels:
            header = launch.header(self._source) + _POINTER_CASTS + WRITE_LOG * bool(bits)
            body = _mlx_body(launch, bits)
            # MLX may look a compiled kernel up by name, and two builds of an op may differ.
            digest = zlib.crc32(repr((header, body, reads)).encode())
            self._kernels[key] = self.module.fast.metal_kernel(
                name=f"{launch.entry}_{digest:08x}",
                input_names=[*reads],
                output_names=[*writes],
                source=body,
                header=header,
                ensure_row_contiguous=not launch.variants,
            )
        return self._kernels[key]


def _filled(mx: Any, number: Any, shape: Shape, name: str, dtype: Any) -> Any:
    # MLX reads a Python integer as an int64.
    if "int" not in name:
        number = complex(number) if "complex" in name else float(number)
    elif number >= 2**63:
        number -= 2**64
    return mx.broadcast_to(mx.array(number).astype(dtype), shape)


def _check_length(length: int) -> None:
    if length > _LONGEST_AXIS:
        raise ValueError("Under MLX, scratch and updated arrays must have under 2**31 elements.")


def _lengthened(mx: Any, array: Any) -> Any:
    return mx.concatenate([array.reshape(-1), mx.zeros(_LEAST_DEVICE_SIZE, array.dtype)])


def _without_empty(buffers: Sequence[Any]) -> list[Any]:
    """An empty array has no Metal buffer, so it is bound as one that does not exist."""
    return [buffer if buffer and all(buffer.shape) else None for buffer in buffers]


def _is_worth_logging(launch: Launch, inputs: Sequence[Any], target: _MlxBuffer) -> bool:
    """The other way is a private copy, and a copy back."""
    size, entries = math.prod(target.shape), launch.groups * launch.threads * launch.log_size
    is_possible = target.array is not None and target.update is None and target not in inputs
    return bool(
        is_possible
        and target.dtype.size in LOG_WORDS
        and all(buffer is None or buffer.update is None for buffer in inputs)
        and len(inputs) + 5 <= _MAX_BUFFERS
        and size + entries <= _LONGEST_AXIS
        and (target.is_callers or 4 * entries <= size)
    )


def _mlx_body(launch: Launch, bits: str) -> str:
    """What the file's own entry point does, on the slots that MLX declares."""
    first_output = len(launch.slot_types) - len(launch.outputs)
    arguments = [
        f"{'input' if at < first_output else 'output'}_slot_as<{type}>(slot_{at})"
        for at, type in enumerate(launch.slot_types)
    ]
    if bits:
        log = f"write_log<{launch.slot_types[-1]}, {bits}>"
        arguments[-1] = f"{log}{{places, masks, values, &next, 0}}"
    body = launch.body(arguments, "threadgroup_position_in_grid.x", "thread_index_in_threadgroup")
    size = f"slot_{len(launch.inputs)}[{len(launch.ints) - 1}]"
    return logged_body(body, launch.log_size, size, bits) if bits else body
