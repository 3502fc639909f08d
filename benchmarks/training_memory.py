"""Peak memory of a training step: plain transformers, Liger and `nuvecgen.nn.patch`.

python benchmarks/training_memory.py [--save] [CASE...]

The step runs on meta tensors, and every storage counts while it lives, scratch included. Launchers
allocate as for an H100, and launch nothing. All three use PyTorch's flash attention, bfloat16
weights and fused AdamW. The allocator's fragments and cuBLAS's workspace are not counted.
"""

import argparse
import contextlib
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from unittest import mock

import liger
import peft
import torch
import transformers
from tables import add_save_option, print_header, print_row, save_results, versions
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers.models.llama import modeling_llama
from triton.runtime.jit import KernelInterface

from nuvecgen.codegen.bench.counts import TARGET
from nuvecgen.codegen.run.triton_cpu import compile_only
from nuvecgen.nn import patch

NOTE = (
    "From benchmarks/training_memory.py. Peak GB of a bfloat16 training step, planned on meta "
    f"tensors and not measured. {versions('torch', 'transformers', 'liger-kernel')}."
)
LLAMA_3 = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA_1B = LLAMA_3 | {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "tie_word_embeddings": True,
}
LLAMA_8B = LLAMA_3 | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}


@dataclass(frozen=True)
class Step:
    config: dict[str, int]
    batch: tuple[int, int] = (4, 2048)
    is_checkpointed: bool = False
    has_lora: bool = False


CASES = {
    "llama_1b": Step(LLAMA_1B),
    "llama_1b_checkpointed": Step(LLAMA_1B, is_checkpointed=True),
    "llama_8b": Step(LLAMA_8B),
    "llama_8b_checkpointed": Step(LLAMA_8B, is_checkpointed=True),
    "llama_8b_lora_checkpointed": Step(LLAMA_8B, is_checkpointed=True, has_lora=True),
}


class Ledger(TorchDispatchMode):
    def __init__(self, tied_shape: tuple[int, ...] | None = None) -> None:
        super().__init__()
        self.tied_shape = tied_shape
        self.live: set[int] = set()
        self.bytes = self.peak = 0

    def enter(self, tensor: torch.Tensor) -> None:
        storage = tensor.untyped_storage()
        if id(storage) not in self.live:
            self.live.add(id(storage))
            self.bytes += storage.nbytes()
            self.peak = max(self.peak, self.bytes)
            weakref.finalize(storage, self._free, id(storage), storage.nbytes())

    def _free(self, key: int, size: int) -> None:
        self.live.remove(key)
        self.bytes -= size

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            # The host asks whether each row is one sequence, and how many labels count.
            return True if args[0].dtype == torch.bool else 1
        if func is torch.ops.aten.equal.default:
            return True
        if func is torch.ops.aten.add.Tensor and args[0].shape == self.tied_shape:
            # Autograd adds the two gradients of a tied weight in place, unless it is watched.
            return args[0]
        result = func(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if torch.is_tensor(tensor) and tensor.is_meta:
                self.enter(tensor)
        return result


def _flash(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    """On meta tensors PyTorch would store the scores."""
    assert attn_mask is None
    flash = torch.ops.aten._scaled_dot_product_flash_attention
    return flash(q, k, v, dropout_p, is_causal, scale=scale)[0]


@contextlib.contextmanager
def _planning() -> Iterator[None]:
    with (
        compile_only(TARGET, records=False),
        mock.patch.object(KernelInterface, "__getitem__", lambda *_: lambda *_, **__: None),
        # An op that noticed the ledger would hide its scratch inside an operator.
        mock.patch.object(torch._C, "_len_torch_dispatch_stack", lambda: 0),
        mock.patch.object(torch.nn.functional, "scaled_dot_product_attention", _flash),
    ):
        yield


@contextlib.contextmanager
def _with_liger(model: torch.nn.Module) -> Iterator[None]:
    from liger_kernel.transformers import apply_liger_kernel_to_llama

    # It rebinds names in transformers' module. Off a GPU, its loss would take more temporaries.
    with (
        mock.patch.dict(vars(modeling_llama)),
        liger.planning_for_h100("meta"),
        mock.patch("torch.cuda.get_device_capability", lambda device=None: (9, 0)),
    ):
        apply_liger_kernel_to_llama(model=model)
        yield


def plan(name: str, library: str) -> tuple[int, int]:
    """The bytes of the weights and the optimizer's state, and the peak, which includes them."""
    case = CASES[name]
    with torch.device("meta"):
        config = transformers.LlamaConfig(**case.config, use_cache=False)
        model = base = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        if case.has_lora:
            adapter = peft.LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
            model = peft.get_peft_model(model, adapter)
    if case.is_checkpointed:
        options = {"use_reentrant": False, "preserve_rng_state": False}
        base.gradient_checkpointing_enable(gradient_checkpointing_kwargs=options)
    if library == "nuvecgen":
        assert not patch(model).left
    ledger = Ledger(base.lm_head.weight.shape if config.tie_word_embeddings else None)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    moments = [torch.empty_like(parameter) for parameter in trained * 2]
    for tensor in (*model.parameters(), *moments):
        ledger.enter(tensor)
    resident, ids = ledger.bytes, torch.empty(case.batch, dtype=torch.int64, device="meta")
    patched = _with_liger(base) if library == "liger" else contextlib.nullcontext()
    with patched, _planning(), ledger:
        model.train()(input_ids=ids, labels=ids).loss.backward()
    assert all(parameter.grad is not None for parameter in trained)
    return resident, ledger.peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES], metavar="CASE")
    add_save_option(parser)
    arguments = parser.parse_args()
    libraries = ["transformers", *["liger"] * bool(liger.functional()), "nuvecgen"]
    columns, rows = ["Case", "Tokens", "Weights and AdamW", *libraries], []
    print(NOTE, end="\n\n")
    print_header(columns)
    for name in arguments.cases:
        residents, peaks = zip(*(plan(name, library) for library in libraries), strict=True)
        sizes = (f"{size / 1e9:.2f}" for size in (residents[0], *peaks))
        rows.append([name, "{} x {}".format(*CASES[name].batch), *sizes])
        print_row(rows[-1])
    if arguments.save:
        save_results("training_memory", NOTE, columns, rows)


if __name__ == "__main__":
    main()
