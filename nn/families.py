"""How the model families write their layers.

No row is taken on trust. A module gets the first one that its own code agrees with, so a release
of transformers that changes a family cannot change a result, and other families are served too.
"""

from typing import NamedTuple


class Norm(NamedTuple):
    """An RMS norm. GPT-2 has PyTorch's own LayerNorm, which needs no row."""

    offset: float
    """Added to the weight, in float32."""
    widens: bool
    """The result has the wider dtype of the input and the weight, and otherwise the input's."""


class GatedMlp(NamedTuple):
    """The names of its parts."""

    gate: str
    up: str | None
    """None where it is the second half of the gate's result."""
    down: str
    activation: str


NORMS = (
    Norm(offset=0, widens=True),  # Llama, Mistral, Qwen2, Qwen3, Phi-3
    Norm(offset=1, widens=False),  # Gemma 2, Gemma 3
    Norm(offset=0, widens=False),  # OLMo 2
)
GATED_MLPS = (
    GatedMlp("gate_proj", "up_proj", "down_proj", "act_fn"),  # Llama, Mistral, Qwen, Gemma
    GatedMlp("gate_up_proj", None, "down_proj", "activation_fn"),  # Phi-3
)
EPS_NAMES = ("variance_epsilon", "eps")
ROTARY_FUNCTION = "apply_rotary_pos_emb"
HEAD = "lm_head"
SOFTCAP = "final_logit_softcapping"  # in the config of Gemma 2 and Gemma 3
# These may change after a check: a kernel is given them at each call, or they leave it alone.
FREE_SETTINGS = (
    *(*EPS_NAMES, "normalized_shape", "training", "vocab_size", "use_cache", "return_dict"),
    *("output_attentions", "output_hidden_states", "output_router_logits"),
)
