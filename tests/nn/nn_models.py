"""Tiny random models, and the comparison of a patched one with its plain twin."""

import copy

import torch
import transformers

from nuvecgen.codegen.run.triton_cpu import device
from nuvecgen.nn import patch

VOCABULARY = 37
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
NO_DROPOUT = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
FAMILIES = {
    "llama": {"tie_word_embeddings": True, "mlp_bias": True},
    "mistral": {"sliding_window": 3},
    "qwen2": {},
    "qwen3": {},
    "gemma2": {"final_logit_softcapping": 1.5, "attn_logit_softcapping": 0.1, "sliding_window": 3},
    "gemma3_text": {"sliding_window": 3},
    "phi3": {"partial_rotary_factor": 0.5},
    "gpt2": NO_DROPOUT,
}


def randomized(model):
    """Norms start at one or zero, which would hide a weight that is misused."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn(parameter.shape, generator=generator).to(parameter)
    return model


def tiny(family="llama", attention=None, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES.get(family, {}) | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return randomized(model).to(device())


def twins(family="llama", **changes):
    plain = tiny(family, **changes)
    ours = copy.deepcopy(plain)
    patch(ours)
    return plain, ours


def batch(seed=0, is_padded=True):
    """Rows differ in their padding, and in the steps between their positions."""
    ids = torch.randint(2, VOCABULARY, (2, 6), generator=torch.Generator().manual_seed(seed))
    inputs = {"input_ids": ids, "labels": ids}
    if is_padded:
        mask = torch.tensor([[1, 1, 1, 1, 1, 0], [0, 0, 1, 1, 1, 1]])
        inputs["attention_mask"] = mask
        inputs["labels"] = ids.where(mask.bool() & mask.roll(1, 1).bool(), -100)
        inputs["position_ids"] = torch.tensor([[0, 1, 2, 3, 4, 5], [0, 0, 3, 7, 8, 20]])
    return {name: tensor.to(device()) for name, tensor in inputs.items()}


def gradients(model):
    return {name: p.grad for name, p in model.named_parameters() if p.requires_grad}


def step(model, inputs=None, call=None):
    model.zero_grad()
    loss = (model if call is None else call)(**inputs or batch()).loss
    loss.backward()
    return {"loss": loss.detach(), **gradients(model)}


def assert_same(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-5)


def ops_in(launches):
    """Of the ops that `patch` uses, those whose kernels were launched."""
    ops = "rms_norm layer_norm swiglu geglu gelu_tanh apply_rotary linear_cross_entropy"
    ops += " scaled_dot_product_attention softcap_attention"
    return {op for op in ops.split() if any(own.name.startswith(f"_{op}_") for own in launches)}
