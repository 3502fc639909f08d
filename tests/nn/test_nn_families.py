"""Each family, patched, against its own plain code."""

import copy
import re
from pathlib import Path

import pytest
import torch
import transformers
from nn_models import FAMILIES, assert_same, batch, ops_in, step, tiny, twins

from nuvecgen.codegen.run.triton_cpu import device, record_launches
from nuvecgen.nn import patch

slow = pytest.mark.exhaustive
LLAMA = {"rms_norm", "swiglu", "apply_rotary", "linear_cross_entropy"}
GEMMA = LLAMA - {"swiglu"} | {"geglu"}
OPS = {
    "gemma2": GEMMA,
    "gemma3_text": GEMMA,
    "gpt2": {"layer_norm", "gelu_tanh", "linear_cross_entropy"},
}


def families(*quick):
    return [pytest.param(name, marks=[slow] * (name not in quick)) for name in FAMILIES]


@pytest.mark.parametrize("family", FAMILIES)
def test_loss_and_gradients(family):
    plain = tiny(family)
    ours = copy.deepcopy(plain)
    assert not patch(ours).left
    with record_launches() as launches:
        assert_same(step(ours), step(plain))
    assert ops_in(launches) == OPS.get(family, LLAMA)


@pytest.mark.parametrize("is_padded", [True, False])
@pytest.mark.parametrize("family", families("llama", "gemma2"))
def test_our_attention(family, is_padded):
    inputs = batch(is_padded=is_padded)
    with record_launches() as launches:
        assert_same(step(tiny(family, "nuvecgen"), inputs), step(tiny(family, "eager"), inputs))
    op = "softcap_attention" if family == "gemma2" else "scaled_dot_product_attention"
    assert ops_in(launches) == {op}


def test_our_attention_keeps_packed_sequences_apart():
    positions = torch.tensor([[0, 1, 2, 0, 1, 2], [0, 1, 0, 1, 2, 3]], device=device())
    inputs = batch(is_padded=False) | {"position_ids": positions, "use_cache": False}
    assert_same(step(tiny("llama", "nuvecgen"), inputs), step(tiny("llama", "eager"), inputs))


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_our_attention_drops_out_as_the_plain_one_does(family):
    results = []
    for attention in ("nuvecgen", "eager" if family == "gemma2" else "sdpa"):
        model = tiny(family, attention, attention_dropout=0.5)
        torch.manual_seed(1)
        results.append(step(model))
    assert_same(*results)


def test_our_attention_refuses_a_model_that_takes_only_its_own():
    """This one's decoder does not say that it is causal, so it would see later tokens."""
    model = tiny("bigbird_pegasus", decoder_layers=1, decoder_attention_heads=2, decoder_ffn_dim=8)
    assert "set_attn_implementation" not in str(patch(model))
    model.set_attn_implementation("nuvecgen")
    with pytest.raises(ValueError, match="BigBirdPegasusConfig takes neither SDPA nor flash"):
        step(model, batch(is_padded=False))


@slow
def test_our_attention_takes_sinks():
    sizes = {"num_local_experts": 2, "num_experts_per_tok": 1}
    assert_same(*(step(tiny("gpt_oss", own, **sizes)) for own in ("nuvecgen", "eager")))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("family", families("llama"))
def test_generate(family, cache):
    plain, ours = (model.eval() for model in twins(family))
    ours.set_attn_implementation("nuvecgen")
    inputs = {name: batch()[name][:, :5] for name in ("input_ids", "attention_mask")}
    if cache == "static":
        inputs = {name: tensor[:1] for name, tensor in inputs.items()}
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    options |= {"cache_implementation": cache, "disable_compile": True}
    found, wanted = (model.generate(**inputs, **options) for model in (ours, plain))
    assert_same((found.sequences, found.logits), (wanted.sequences, wanted.logits))


@pytest.mark.parametrize(
    ("family", "left"),
    [
        ("granite", {""}),
        pytest.param("olmo2", set(), marks=slow),
        pytest.param("gemma", set(), marks=slow),
        pytest.param("mixtral", set(), marks=slow),
        ("cohere", {"", "input_layernorm", "norm", "self_attn"}),
    ],
)
def test_another_family_keeps_what_differs(family, left):
    plain = tiny(family, logits_scaling=2.0, output_router_logits=family == "mixtral")
    ours = copy.deepcopy(plain)
    report = patch(ours)
    assert {name.rpartition(".")[2] for name in report.left} == left
    assert report.replaced
    assert_same(step(ours), step(plain))


@slow
def test_the_first_example_of_the_readme():
    text = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names := {})
    report = patch(names["model"])
    assert len(report.replaced) == 20 and not report.left


@slow
def test_a_pretrained_model():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    plain = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    plain.to(device())
    ours = copy.deepcopy(plain)
    assert not patch(ours).left
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer("The capital of France is", return_tensors="pt").to(device())
    found, wanted = (step(m, {**inputs, "labels": inputs.input_ids}) for m in (ours, plain))
    for key, value in wanted.items():
        assert (found[key] - value).norm() <= 1e-3 * value.norm(), key
    texts = [m.generate(**inputs, max_new_tokens=2, do_sample=False) for m in (ours, plain)]
    assert torch.equal(*texts)
    assert "Paris" in tokenizer.decode(texts[0][0])
