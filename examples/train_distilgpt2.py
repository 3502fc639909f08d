"""Takes a bfloat16 training step of DistilGPT2 in generated kernels, and holds it to PyTorch's.

It runs on the GPU if there is one. Otherwise Triton compiles the kernels for an H100, and the PTX
runner in tests/ptx executes them on the CPU. It needs `transformers`, and downloads the model.
"""

import argparse
import copy
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

# Triton reads this when it is first imported, which transformers may do.
os.environ.pop("TRITON_INTERPRET", None)

import torch
import triton
from transformers import AutoTokenizer, GPT2LMHeadModel

from nuvecgen.codegen.run.triton_cpu import record_launches
from nuvecgen.generated.triton_ops.addmm import addmm
from nuvecgen.generated.triton_ops.cross_entropy import cross_entropy
from nuvecgen.generated.triton_ops.gelu_tanh import gelu_tanh
from nuvecgen.generated.triton_ops.layer_norm import layer_norm
from nuvecgen.generated.triton_ops.matmul import matmul
from nuvecgen.generated.triton_ops.scaled_dot_product_attention import scaled_dot_product_attention

TEXT = (
    "The old bridge had carried the town's traffic for a hundred years, and nobody gave it much "
    "thought until the river rose. By morning the water stood a foot below the road. The people "
    "who lived on the far side walked down to look at it, and then went home to wait."
)
LEARNING_RATE = 1e-2
# Our error may be this many times that of PyTorch's own bfloat16.
ALLOWED_RATIO = 2
# One number's error can be near 0 by luck, so the loss is allowed a rounding to bfloat16 too.
LOSS_ROUNDING = 2**-8


def centered_head(model: GPT2LMHeadModel) -> torch.Tensor:
    """Gives logits of mean 0, and the same loss and gradients.

    GPT-2's own lie near -100, where bfloat16 steps by 0.5, and that would hide any other error.
    """
    weight = model.lm_head.weight
    return (weight - weight.detach().mean(dim=0)).T


def our_loss(model: GPT2LMHeadModel, tokens: torch.Tensor) -> torch.Tensor:
    """GPT-2 on the model's own weights. PyTorch is left with the embeddings and additions."""

    def norm(layer: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
        return layer_norm(x, layer.weight, layer.bias, eps=layer.eps)

    def linear(layer: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
        return addmm(x, layer.weight, layer.bias.expand(len(x), -1))

    body, length = model.transformer, len(tokens) - 1
    x = body.wte(tokens[:-1]) + body.wpe.weight[:length]
    for block in body.h:
        heads = linear(block.attn.c_attn, norm(block.ln_1, x))
        q, k, v = heads.view(1, length, 3, model.config.n_head, -1).permute(2, 0, 3, 1, 4)
        mixed = scaled_dot_product_attention(q, k, v, causal=True)
        x = x + linear(block.attn.c_proj, mixed.transpose(1, 2).reshape(length, -1))
        x = x + linear(block.mlp.c_proj, gelu_tanh(linear(block.mlp.c_fc, norm(block.ln_2, x))))
    logits = matmul(norm(body.ln_f, x), centered_head(model))
    return cross_entropy(logits, tokens[1:]).mean()


def pytorch_loss(model: GPT2LMHeadModel, tokens: torch.Tensor) -> torch.Tensor:
    hidden = model.transformer(tokens[None, :-1], use_cache=False).last_hidden_state[0]
    logits = hidden @ centered_head(model)
    wide = torch.promote_types(logits.dtype, torch.float32)
    return torch.nn.functional.cross_entropy(logits.to(wide), tokens[1:])


def gradients_by_role(model: GPT2LMHeadModel) -> dict[str, torch.Tensor]:
    """Joins the layers: a few channels dominate one norm's gradient, so its error is much luck."""
    roles = defaultdict(list)
    for name, parameter in model.named_parameters():
        roles[re.sub(r"\.\d+\.", ".*.", name)].append(parameter.grad.flatten())
    return {role: torch.cat(gradients) for role, gradients in roles.items()}


def train_step(model, loss_of, tokens) -> tuple[float, float, dict[str, torch.Tensor]]:
    """The loss before and after one step of gradient descent, and the gradients."""
    before = loss_of(model, tokens)
    before.backward()
    torch.optim.SGD(model.parameters(), lr=LEARNING_RATE).step()
    with torch.no_grad():
        after = loss_of(model, tokens)
    return before.item(), after.item(), gradients_by_role(model)


def relative_error(value: torch.Tensor, expected: torch.Tensor) -> float:
    return ((value - expected).norm() / expected.norm()).item()


def choose_device() -> tuple[str, str]:
    if torch.cuda.is_available():
        return "cuda", torch.cuda.get_device_name()
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "ptx"))
    import ptx_driver

    ptx_driver.install("sm_90")
    return "cpu", "the PTX runner, as sm_90 code"


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2's name or folder")
    parser.add_argument("--layers", type=int, help="keep only the first LAYERS")
    parser.add_argument("--text", default=TEXT, help="what to train on")
    options = parser.parse_args()
    if options.layers is not None and options.layers < 1:
        parser.error("--layers must be at least 1")
    return options


def main() -> int:
    options = read_options()
    device, place = choose_device()
    # eval() turns dropout off, so that every copy computes one function.
    model = GPT2LMHeadModel.from_pretrained(options.model, dtype=torch.bfloat16).to(device).eval()
    model.transformer.h = model.transformer.h[: options.layers]
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(options.text).input_ids, device=device)
    if not 3 <= len(tokens) <= model.config.n_positions:
        sys.exit(f"The text has {len(tokens)} tokens, and needs 3 to {model.config.n_positions}.")
    print(f"{options.model}: {len(model.transformer.h)} layers, {len(tokens)} tokens")
    print(f"on {place}, with Triton {triton.__version__}", flush=True)

    *exact_losses, exact = train_step(copy.deepcopy(model).double(), pytorch_loss, tokens)
    *their_losses, theirs = train_step(copy.deepcopy(model), pytorch_loss, tokens)
    with record_launches() as launches:
        *our_losses, ours = train_step(model, our_loss, tokens)
    their_errors = {name: relative_error(theirs[name], exact[name]) for name in exact}
    our_errors = {name: relative_error(ours[name], exact[name]) for name in exact}
    ratios = {name: our_errors[name] / their_errors[name] for name in exact}

    print(f"{len(launches)} launches of {len({launch.name for launch in launches})} kernels\n")
    print(f"{'':18}{'loss':>10}{'after step':>12}{'worst gradient error':>22}")
    for label, (before, after), error in (
        ("PyTorch float64", exact_losses, ""),
        ("PyTorch bfloat16", their_losses, f"{max(their_errors.values()):.2e}"),
        ("nuvecgen bfloat16", our_losses, f"{max(our_errors.values()):.2e}"),
    ):
        print(f"{label:18}{before:10.5f}{after:12.5f}{error:>22}".rstrip())
    worst = max(ratios, key=ratios.get)
    print(f"\nIn {len([*model.parameters()])} gradients, our error over PyTorch's is at most")
    print(f"{ratios[worst]:.2f}, for {worst}.")

    differing = [name for name, ratio in ratios.items() if not ratio <= ALLOWED_RATIO]
    loss = exact_losses[0]
    allowed = max(ALLOWED_RATIO * abs(their_losses[0] - loss), LOSS_ROUNDING * loss)
    if not abs(our_losses[0] - loss) <= allowed:
        differing.append("the loss")
    print(f"These differ: {', '.join(differing)}" if differing else "The loss and gradients match.")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
