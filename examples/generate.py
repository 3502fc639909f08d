"""Generates text from a Llama model in generated kernels, for several prompts at once.

Keys and values live in a paged cache, and the greedy tokens are held to those of `transformers`.
Without a GPU, the kernels run in the Metal emulator, or in Triton's interpreter, which is slower.
"""

import argparse
import contextlib
import importlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch

HAS_GPU = {"triton": torch.cuda.is_available(), "metal": torch.backends.mps.is_available()}
if not HAS_GPU["triton"]:
    # Triton reads this when it is first imported, which transformers may do.
    os.environ["TRITON_INTERPRET"] = "1"

from transformers import AutoModelForCausalLM, AutoTokenizer  # noqa: E402

from nuvecgen.codegen import load  # noqa: E402

PROMPTS = ["The capital of France is", "Once upon a", "One, two, three, four,"]
BLOCK = 16
"""The tokens in one block of the cache."""


class Kernels:
    """One target's ops, as attributes. It adds up the bytes of the tensors that they use."""

    def __init__(self, target: str) -> None:
        self.target, self.bytes = target, 0

    def __getattr__(self, name: str):
        op = getattr(importlib.import_module(f"nuvecgen.generated.{self.target}_ops.{name}"), name)

        def counted(*arguments, **params):
            result = op(*arguments, **params)
            used = (*arguments, *(result if isinstance(result, tuple) else [result]))
            # A cache is a Parameter, and the model counts its live rows.
            self.bytes += sum(x.nbytes for x in used if type(x) is torch.Tensor)
            return result

        setattr(self, name, counted)
        return counted


class MetalLibrary:
    """Stands between the launchers and `torch.mps.compile_shader`, and lists their launches."""

    def __init__(self, library, launches: list) -> None:
        self.library, self.launches = library, launches

    def __getattr__(self, name: str):
        kernel = getattr(self.library, name)
        return lambda *args, **grid: (self.launches.append(name), kernel(*args, **grid))


def recording_launches(target: str):
    if target == "triton":
        from nuvecgen.codegen.run.triton_cpu import record_launches

        return record_launches()
    if not HAS_GPU["metal"]:
        sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "metal_hosts"))
        torch.mps.compile_shader = importlib.import_module("hosts_mps").EmulatedShaders
    launches, compile_shader = [], torch.mps.compile_shader
    torch.mps.compile_shader = lambda source: MetalLibrary(compile_shader(source), launches)
    return contextlib.nullcontext(launches)


class Linear:
    """Several of the model's projections as one. With `bits`, theirs become what it unpacks."""

    def __init__(self, ops: Kernels, device: str, bits: int | None, *layers) -> None:
        weight = torch.cat([layer.weight for layer in layers])
        self.ops, self.bits, parts = ops, bits, [weight.T]
        if bits:
            # Weights are packed once, on the host, with the same bits as the kernel gives.
            packed = load("quantize", "numpy")(weight.numpy(), bits=bits)
            unpacked = torch.tensor(load("dequantize", "numpy")(*packed, bits=bits))
            sizes = [len(layer.weight) for layer in layers]
            for layer, rows in zip(layers, unpacked.split(sizes), strict=True):
                layer.weight = torch.nn.Parameter(rows)
            parts = map(torch.tensor, packed)
        self.parts = [part.to(device) for part in parts]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if self.bits:
            return self.ops.quantized_matmul(x, *self.parts, bits=self.bits)
        return self.ops.matmul(x, *self.parts)


class Llama:
    """PyTorch is left with the embedding lookup, and with the arithmetic on lengths and slots."""

    def __init__(self, model, ops: Kernels, device: str, bits: int | None) -> None:
        def plain(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.detach().to(device)

        def linear(*layers) -> Linear:
            return Linear(ops, device, bits, *layers)

        body, self.config, self.ops, self.device = model.model, model.config, ops, device
        self.embedding, self.norm = plain(body.embed_tokens.weight), plain(body.norm.weight)
        self.freqs, self.head = plain(1 / body.rotary_emb.inv_freq), linear(model.lm_head)
        self.layers = [
            (
                plain(own.input_layernorm.weight),
                linear(own.self_attn.q_proj, own.self_attn.k_proj, own.self_attn.v_proj),
                linear(own.self_attn.o_proj),
                plain(own.post_attention_layernorm.weight),
                linear(own.mlp.gate_proj, own.mlp.up_proj),
                linear(own.mlp.down_proj),
            )
            for own in body.layers
        ]

    def step(self, tokens, lengths, tables, caches) -> torch.Tensor:
        """The next token of each sequence. `tokens` are the last of each, padded on the left."""
        ops, config, eps = self.ops, self.config, self.config.rms_norm_eps
        (batch, count), shared = tokens.shape, config.num_key_value_heads
        start = lengths - count
        position = start[:, None] + torch.arange(count, device=self.device)
        block = tables.gather(1, position.clamp(min=0) // BLOCK)
        slots = torch.where(position < 0, -1, block * BLOCK + position % BLOCK)

        x = self.embedding[tokens.flatten()]
        h = torch.zeros_like(x)
        for (norm, qkv, out, mlp_norm, gate_up, down), (kc, vc) in zip(
            self.layers, caches, strict=True
        ):
            h, x = ops.add_rms_norm(x, h, norm, eps)
            heads = qkv(x).view(batch, count, -1, config.head_dim)
            q, k, v = heads.split([config.num_attention_heads, shared, shared], 2)
            q = ops.norm_rope(q.transpose(1, 2), None, start, self.freqs)
            ops.norm_rope(k.transpose(1, 2), None, start, self.freqs, kc, slots)
            ops.paged_write(vc, v, slots)
            x = ops.paged_attention(q, kc, vc, tables, lengths).transpose(1, 2)
            x = x if x.is_contiguous() else ops.contiguous(x)
            h, x = ops.add_rms_norm(out(x.view(batch * count, -1)), h, mlp_norm, eps)
            x = down(ops.swiglu(*gate_up(x).chunk(2, -1)))
        _, x = ops.add_rms_norm(x[count - 1 :: count], h[count - 1 :: count], self.norm, eps)
        return ops.argmax(self.head(x))

    def generate(self, prompts: list[list[int]], count: int) -> Iterator[torch.Tensor]:
        """Yields a token for each prompt, `count` times. No step waits for the device."""
        config, sizes = self.config, [*map(len, prompts)]
        needs = [-(-(size + count) // BLOCK) for size in sizes]
        # Any free block will do, and what it holds does not matter.
        blocks = torch.randperm(sum(needs)).split(needs)
        tables = torch.nn.utils.rnn.pad_sequence(blocks, True, -1).to(self.device)
        shape = (sum(needs), config.num_key_value_heads, BLOCK, config.head_dim)
        memory = torch.full((len(self.layers), 2, *shape), torch.nan, device=self.device)
        caches = [[torch.nn.Parameter(own, False) for own in pair] for pair in memory]
        token_bytes = memory.nbytes // (sum(needs) * BLOCK)

        padded = [[0] * (max(sizes) - len(prompt)) + prompt for prompt in prompts]
        tokens, lengths = (torch.tensor(x, device=self.device) for x in (padded, sizes))
        for done in range(count):
            tokens = self.step(tokens, lengths + done, tables, caches)[:, None]
            written = len(prompts) if done else sum(sizes)
            self.ops.bytes += token_bytes * (sum(sizes) + done * len(prompts) + written)
            yield tokens


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=PROMPTS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--target", choices=HAS_GPU, default="triton" if HAS_GPU["triton"] else "metal"
    )
    parser.add_argument("--bits", type=int, choices=(4, 8), help="quantize the weights")
    parser.add_argument("--tokens", type=int, default=32 if any(HAS_GPU.values()) else 3)
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    return options


def load_model(name: str):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    if config.model_type != "llama" or config.hidden_act != "silu":
        sys.exit(f"{name} is not a Llama model with SwiGLU.")
    if config.attention_bias or config.mlp_bias:
        sys.exit(f"{name} has biases, which this program leaves out.")
    if model.model.rotary_emb.rope_type not in ("default", "linear", "llama3"):
        sys.exit(f"{name} has a rotary embedding that fixed frequencies cannot give.")
    return model


@torch.no_grad()
def main() -> int:
    options = read_options()
    target, count, has_gpu = options.target, options.tokens, HAS_GPU[options.target]
    device = {"triton": "cuda", "metal": "mps"}[target] if has_gpu else "cpu"
    model, tokenizer = load_model(options.model), AutoTokenizer.from_pretrained(options.model)
    prompts = tokenizer(options.prompts).input_ids
    if not all(prompts):
        sys.exit("A prompt needs at least one token.")
    ops = Kernels(target)
    llama = Llama(model, ops, device, options.bits)
    print(f"{options.model}, {options.bits or 32}-bit weights, {target} kernels on {device}")

    print("token  launches         bytes  (of each op's tensors, and of the cache's live rows)")
    columns = []
    with recording_launches(target) as launches:
        for tokens in llama.generate(prompts, count):
            columns.append(tokens)
            print(f"{len(columns):5}{len(launches):10}{ops.bytes:14,}", flush=True)
            launches.clear()
            ops.bytes = 0
    if has_gpu:
        started = time.perf_counter()
        torch.cat([*llama.generate(prompts, count)], 1).cpu()
        rate = count * len(prompts) / (time.perf_counter() - started)
        print(f"{rate:.1f} tokens a second, with the prompts' pass")

    differing = 0
    for text, prompt, ours in zip(options.prompts, prompts, torch.cat(columns, 1), strict=True):
        settings = {"max_new_tokens": count, "do_sample": False, "repetition_penalty": 1.0}
        ids = torch.tensor([prompt])
        # It stops early at the end of a text.
        theirs = model.generate(ids, attention_mask=torch.ones_like(ids), **settings)
        theirs = theirs[0, len(prompt) :].tolist()
        ours = ours[: len(theirs)].tolist()
        print(f"{text!r} ({len(prompt)} tokens) -> {tokenizer.decode(ours)!r}")
        if ours != theirs:
            differing += 1
            print(f"  transformers gives {tokenizer.decode(theirs)!r}")
    reference = "transformers" + " on the unpacked weights" * bool(options.bits)
    print(f"The tokens {'differ from' if differing else 'equal'} those of {reference}.")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
