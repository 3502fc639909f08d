"""`mx.fast.metal_kernel` without a Mac: MLX writes the source, and the emulator runs it."""

import functools
import re
from pathlib import Path

import mlx.core as mx
import numpy as np
from numpy.lib.stride_tricks import as_strided

from nuvecgen.codegen.run.emulator import Library

REAL_KERNEL = mx.fast.metal_kernel
_COPIES = {}

# Stands in for the rest of MLX's utils.h, which calls built-ins private to Apple's compiler.
_UTILITIES = """
typedef half float16_t;
struct complex64_t { float real; float imag; };
float log1p(float x);
"""


class _Traced(Exception):
    pass


def traced(function, *arrays):
    """Calls a function on placeholders. Only while it exports does MLX accept a kernel here."""

    def leave(*placeholders):
        raise _Traced(function(*placeholders))

    try:
        mx.export_function(lambda _: None, leave, *arrays)
    except _Traced as result:
        return result.args[0]


def exported_kernels(function, *arrays):
    """The name and source of each custom kernel that the results depend on, in running order."""
    events = []
    mx.export_function(events.append, function, *arrays)
    return [event["arguments"][:2] for event in events if event.get("name") == "CustomKernel"]


@functools.cache
def _library(source):
    folder = Path(mx.__file__).parent / "include/mlx/backend/metal/kernels"
    headers = [(folder / name).read_text() for name in ("defines.h", "bf16.h")]
    return Library("\n".join([*headers, _UTILITIES, source]))


def _bytes(array):
    return mx.contiguous(array.reshape(-1)).view(mx.uint8)


def _memory(arrays):
    """Evaluates inside a VJP rule, the one place where that leaves MLX's graph whole."""
    found = []

    def rule(primal, cotangent, output):
        mx.eval(arrays)
        found.extend(np.array(array, copy=False) for array in arrays)
        return cotangent

    identity = mx.custom_function(lambda x: x)
    identity.vjp(rule)
    mx.vjp(identity, [mx.array(0.0)], [mx.array(0.0)])
    return found


def _words(array):
    return array.view({1: mx.uint8, 2: mx.uint16, 4: mx.uint32, 8: mx.uint64}[array.itemsize])


def _bound(source, inputs):
    """The source to run, and the buffers of its inputs as MLX binds them, with their strides."""
    buffers, prologue = [], ""
    for name, view in inputs.items():
        strides = np.array(view.strides, np.int64) // view.itemsize
        reach = strides * (np.array(view.shape, np.int64) - 1)
        first = view[(*(slice(-1, None) if step < 0 else slice(1) for step in strides), ...)]
        buffers.append(as_strided(first, [abs(reach).sum() + 1], [view.itemsize]))
        # The emulator's buffers start at their lowest address.
        prologue += f"{name} += {-reach[reach < 0].sum()};" * bool((reach < 0).any())
        buffers += [strides] * (f" {name}_strides [[" in source)
        if view.ctypes.data in _COPIES:
            # The emulator refuses a store through a `const` parameter, even after a cast.
            source = re.sub(rf"const (device \w+\* {name} \[\[)", r"\1", source)
    head, brace, body = source.rpartition("]]) {\n")
    return head + brace + prologue + body, buffers


class EmulatedKernel:
    """Runs at once where its inputs have values.

    Under `mx.compile` and `mx.vmap` they have none. It then builds a lookup in the launches that
    it has run, which gives NaN unless the graph feeds it the very same bytes.
    """

    def __init__(self, **definition):
        self._real, self._ran = REAL_KERNEL(**definition), {}
        self._names = definition["input_names"]
        self._copies_inputs = definition.get("ensure_row_contiguous", True)

    def __call__(self, *, inputs, **options):
        blanks = [mx.zeros(array.shape, array.dtype) for array in inputs]
        ((name, source),) = exported_kernels(lambda *a: self._real(inputs=a, **options), *blanks)
        shapes, dtypes = options["output_shapes"], options["output_dtypes"]
        assert options.get("init_value") in (None, 0)
        fill = 255 if options.get("init_value") is None else 0
        sizes = [int(np.prod(s)) * d.size for s, d in zip(shapes, dtypes, strict=True)]
        outputs = [np.full(size, fill, np.uint8) for size in sizes]
        key = repr((name, options, [array.shape for array in inputs]))
        raw = [*map(_bytes, inputs)]
        try:
            given = _memory(raw)
        except ValueError:
            results = self._looked_up(key, raw, [mx.full(size, 255, mx.uint8) for size in sizes])
        else:
            (threads, *others), (group, *_) = options["grid"], options["threadgroup"]
            assert others == [1, 1] and threads % group == 0
            before = [*map(mx.array, given)]
            views = given if self._copies_inputs else _memory([*map(_words, inputs)])
            source, buffers = _bound(source, dict(zip(self._names, views, strict=True)))
            _library(source).launch(name, [*buffers, *outputs], threads // group, group)
            results = [*map(mx.array, outputs)]
            if "nuvecgen_copy" in name:
                _COPIES[_memory(results)[0].ctypes.data] = results
            self._ran[key] = [*self._ran.get(key, [])[-7:], (before, results)]
        return [r.view(d).reshape(s) for r, d, s in zip(results, dtypes, shapes, strict=True)]

    def _looked_up(self, key, inputs, results):
        for before, outputs in self._ran.get(key, ()):
            pairs = zip(before, inputs, strict=True)
            is_same = mx.stack([mx.array_equal(a, b) for a, b in pairs]).all()
            results = [mx.where(is_same, a, b) for a, b in zip(outputs, results, strict=True)]
        return results
