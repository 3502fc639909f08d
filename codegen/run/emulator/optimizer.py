"""What LLVM is told so that it optimises a kernel as for a GPU, and how the result runs here."""

import re

from nuvecgen.codegen.run.emulator.ir import library_name

# LLVM has no target for Apple's GPUs. NVIDIA's also has 32-bit registers and separate address
# spaces, and it lays out data as the host does. No code is generated for it.
TRIPLE = "nvptx64-nvidia-cuda"
FRONT_END = ("-DCOUNTING", "-O2", "-disable-llvm-passes", "-relaxed-aliasing")

_LIMITS = (
    *("-inline-threshold=10000000", "-pragma-unroll-threshold=1000000"),
    # A short loop of known length is unrolled whole, which keeps its arrays in registers.
    *("-unroll-threshold=2000", "-unroll-runtime=false", "-unroll-allow-partial=false"),
)
PASSES = ("-x", "ir", "-O2", *(word for limit in _LIMITS for word in ("-mllvm", limit)))

# Without "no-builtins", a library function's helpers would stay calls, and be counted.
_ALWAYS = 'noinline nounwind willreturn "frame-pointer"="all" "no-builtins"'
_PURE = "memory(none) speculatable"
_AMONG_LANES = "memory(inaccessiblemem: readwrite) convergent"
_EFFECTS = {
    "buffer": "memory(inaccessiblemem: read)",
    "matrix_load": "memory(argmem: read)",
    "matrix_store": "memory(argmem: write)",
    **dict.fromkeys(("simd", "matrix_multiply", "matrix_result"), _AMONG_LANES),
    **dict.fromkeys(("threadgroup_barrier", "simdgroup_barrier"), "convergent"),
    **dict.fromkeys(("publish", "atomic_load", "atomic_store"), ""),
}
_FUNCTION = re.compile(r"^((?:declare|define) .*?@([\w.$]+)\(.*\)[\w ]*) #\d+", re.MULTILINE)


def prepare(llvm: str) -> str:
    """Says what each library function may touch, so that code moves past those that allow it."""

    def with_effects(function: re.Match[str]) -> str:
        if (name := library_name(function[2])) is None:
            return function[0]
        head = function[1]
        if name == "buffer":  # as in Metal, buffers are taken not to overlap
            head = head.replace(" ptr ", " noalias ptr ", 1) if head.startswith("define") else head
        return f"{head} {_ALWAYS} {_EFFECTS.get(name, _PURE)}"

    # With internal linkage, LLVM would take a threadgroup variable for one thread's own.
    llvm = re.sub(r"^(@\S+ = )internal (addrspace\(1\) global)", r"\1\2", llvm, flags=re.MULTILINE)
    # Lets a kernel's own definition go, once it has been inlined.
    llvm = llvm.replace("define weak_odr ", "define linkonce_odr ")
    return _FUNCTION.sub(with_effects, llvm)


def for_host(llvm: str) -> str:
    """The optimised IR without its address spaces, and without what only an optimiser needs."""
    for pattern, replacement in (
        (r"^target .*", ""),
        (r'"target-(?:features|cpu)"="[^"]*"', ""),
        (r" addrspace\(\d\)", ""),
        (r"\baddrspacecast\b", "bitcast"),
        (r"\btail call\b", "call"),
    ):
        llvm = re.sub(pattern, replacement, llvm, flags=re.MULTILINE)
    return llvm
