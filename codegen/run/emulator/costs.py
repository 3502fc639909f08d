"""What one instruction or library call costs a thread. The weights are round estimates."""

from collections import Counter

from nuvecgen.codegen.run.emulator import ir
from nuvecgen.codegen.run.emulator.ir import Instruction

Cost = Counter[str]

_SIMD_SHUFFLE = "11"  # as in native/protocol.h

_FLOAT = {"fadd": 1, "fsub": 1, "fmul": 1, "fcmp": 1, "fdiv": 8, "frem": 16}
_CONVERSIONS = frozenset({"fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui"})
_DIVISIONS = frozenset({"udiv", "sdiv", "urem", "srem"})
_INTEGER = frozenset({"add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr", "icmp"})
_FREE_INTRINSICS = ("fabs", "lifetime", "assume", "experimental", "invariant", "mem")

_MATH = {
    **dict.fromkeys(("fma", "fmin", "fmax", "copysign", "floor", "ceil", "rint", "trunc"), 1),
    **dict.fromkeys(("round", "fdim", "ldexp", "frexp", "exponent", "nextafter"), 2),
    **dict.fromkeys(("exp2", "log2", "rsqrt"), 4),
    **dict.fromkeys(("exp", "exp10", "log", "log10", "sqrt"), 5),
}
_OTHER_MATH = 16
_EVENTS = {
    "threadgroup_barrier": "barriers",
    "simdgroup_barrier": "simd_barriers",
    "matrix_multiply": "matrix_multiplies",
    "atomic_load": "atomics",
    "atomic_store": "atomics",
}
# counters.py counts a matrix's load or store, since it knows the address space.
_FREE_CALLS = frozenset(
    {"buffer", "publish", "position", "lane", "source_lane"}
    | {"matrix_result", "matrix_load", "matrix_store"}
)


def cost_of(instruction: Instruction, is_wide: bool) -> Cost:
    """`is_wide`: it works on 64-bit integers, and 32 bits would not do."""
    opcode, words = instruction.opcode, 2 if is_wide else 1
    if opcode in _FLOAT:
        return Counter(float_ops=_FLOAT[opcode])
    if opcode in _CONVERSIONS:
        return Counter(conversions=words)
    if opcode in _DIVISIONS:
        is_constant = ir.number(instruction.value(1)) is not None
        return Counter(integer_ops=(4 if is_constant else 20) * words**2)
    if opcode in _INTEGER:
        return Counter(integer_ops=words**2 if opcode == "mul" else words)
    if opcode == "select":
        is_float = instruction.operands[1].startswith(("float", "half", "bfloat"))
        return Counter({"float_ops" if is_float else "integer_ops": words})
    if opcode == "switch" or (opcode == "br" and instruction.type == "i1"):
        return Counter(branches=1)
    return _call(instruction, words) if opcode == "call" else Counter()


def precise_surcharge(function: Instruction | None) -> Cost:
    """A precise:: function costs twice the fast one, unless that is exact already."""
    weight = cost_of(function, False)["float_ops"] if function and function.callee else 0
    return Counter(float_ops=weight if weight > 2 else 0)


def _call(call: Instruction, words: int) -> Cost:
    if call.callee.startswith("llvm."):
        intrinsic = call.callee.removeprefix("llvm.")
        if intrinsic.startswith(_FREE_INTRINSICS):
            return Counter()
        if intrinsic.startswith("fpto"):
            return Counter(conversions=words)
        is_float = call.type in ("float", "half", "bfloat")
        return Counter({"float_ops" if is_float else "integer_ops": words})
    name = ir.library_name(call.callee)
    if name is None or name in _FREE_CALLS:
        return Counter()
    if name == "simd":
        return Counter(["shuffles" if call.value(0) == _SIMD_SHUFFLE else "reductions"])
    if name in _EVENTS:
        return Counter([_EVENTS[name]])
    return Counter(float_ops=_MATH.get(name, _OTHER_MATH))
