"""What `patch` replaces, what it leaves, and what it must not disturb."""

import copy
import inspect
import os
import pickle
import subprocess
import sys

import accelerate.hooks
import pytest
import torch
from nn_models import SIZES, assert_same, batch, ops_in, randomized, step, tiny, twins
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from transformers.models.llama import modeling_llama

from nuvecgen.codegen.run.triton_cpu import device, record_launches
from nuvecgen.nn import kernels, patch


class OwnNorm(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.weight, self.eps, self.formula = nn.Parameter(torch.ones(12)), 1e-6, formula

    def forward(self, x):
        return self.formula(self, x)


class OwnMlp(nn.Module):
    def __init__(self, formula, activation=functional.silu):
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = (nn.Linear(12, 12) for _ in range(3))
        self.act_fn, self.formula = activation, formula

    def forward(self, x):
        return self.down_proj(self.formula(self, self.gate_proj(x), self.up_proj(x)))


def rms(x, eps=0):
    return (x.square().mean(-1, keepdim=True) + eps).sqrt()


def counting(self, x):
    self.last = x
    return x / rms(x, self.eps) * self.weight


@pytest.mark.parametrize(
    ("module", "op"),
    [
        (OwnNorm(lambda m, x: x / rms(x, m.eps) * m.weight), "rms_norm"),
        (OwnNorm(lambda m, x: (x / rms(x, m.eps) * (m.weight + 1)).to(x.dtype)), "rms_norm"),
        (OwnMlp(lambda m, gate, up: up * gate * gate.sigmoid()), "swiglu"),
        (OwnMlp(lambda m, gate, up: m.act_fn(gate) * up, nn.GELU("tanh")), "geglu"),
        (nn.LayerNorm((3, 12), bias=False), "layer_norm"),
    ],
)
def test_an_unknown_module_that_agrees_is_replaced(module, op):
    x, module = torch.randn(2, 3, 12, device=device()), randomized(module).to(device())
    wanted = module(x)
    assert patch(module).replaced[""].startswith(op)
    with record_launches() as launches:
        assert_same(module(x), wanted)
    assert ops_in(launches) == {op}


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (OwnNorm(lambda m, x: x / (rms(x) + m.eps) * m.weight), "differs"),
        (OwnNorm(lambda m, x: x / rms(x, m.eps) * m.weight.abs()), "differs"),
        (OwnNorm(lambda m, x: x / rms(x, m.eps).detach() * m.weight), "differs"),
        (OwnNorm(lambda m, x: x / rms(x, m.eps) * m.weight * (1 + m.training)), "differs"),
        (OwnNorm(lambda m, x: x.view(7, 7)), "raises RuntimeError"),
        (OwnNorm(counting), "keeps state"),
        (OwnMlp(lambda m, gate, up: m.act_fn(up) * gate), "differs"),
        (OwnMlp(lambda m, gate, up: m.act_fn(gate) * up.clamp(-100, 100)), "differs"),
        (OwnMlp(lambda m, g, up: functional.dropout(m.act_fn(g) * up, 0.1, m.training)), "differs"),
        (OwnMlp(lambda m, gate, up: m.act_fn(gate) * up, nn.GELU()), "neither SiLU"),
        (nn.GELU(), "differs"),
        (nn.BatchNorm1d(12), "`bias`"),
    ],
)
def test_one_that_differs_is_left_with_the_reason(module, reason):
    report = patch(module.eval())
    assert reason in report.left[""] and not report.replaced
    assert "forward" not in vars(module)


def test_a_head_that_is_left_names_the_part_in_the_way():
    assert patch(tiny("opt", ffn_dim=8)).left[""] == "its forward also uses `model.decoder`"


def test_nothing_else_changes():
    plain, ours, calls = tiny(), tiny(), []
    for module in ours.modules():
        if module not in (ours.lm_head, ours.model.layers[0].mlp.act_fn):
            module.register_forward_hook(lambda *_: calls.append(1))
    before, random_state = [*ours.named_modules(), *ours.named_parameters()], torch.get_rng_state()
    with torch.inference_mode():
        report = patch(ours)
    assert not report.left and not calls and torch.equal(torch.get_rng_state(), random_state)
    after = [*ours.named_modules(), *ours.named_parameters()]
    assert [(name, id(x)) for name, x in before] == [(name, id(x)) for name, x in after]
    assert repr(ours) == repr(plain) and ours.config.to_dict() == plain.config.to_dict()
    assert inspect.signature(ours.forward) == inspect.signature(plain.forward)
    assert_same(ours.state_dict(), plain.state_dict())
    assert patch(ours) == report
    with record_launches() as launches:
        step(plain)
    assert not launches


@pytest.mark.parametrize("without_weights", [lambda: torch.device("meta"), FakeTensorMode])
def test_the_report_is_a_table(without_weights):
    config = modeling_llama.LlamaConfig(num_hidden_layers=3)
    with without_weights():
        report = patch(modeling_llama.LlamaForCausalLM(config), rotary=False)
    lines = [line.split(None, 2) for line in str(report).splitlines()]
    assert lines[0] == ["Module", "Count", "Result"]
    assert ["model.layers.*.mlp", "3", "replaced: swiglu"] in lines
    assert ["model.layers.*.self_attn", "3", "left: rotary=False"] in lines


def test_a_step_on_fake_tensors():
    with FakeTensorMode():
        patch(model := modeling_llama.LlamaForCausalLM(modeling_llama.LlamaConfig(**SIZES)))
        ids = torch.ones(2, 6, dtype=torch.int64)
        assert step(model, {"input_ids": ids, "labels": ids})["lm_head.weight"].shape == (37, 16)


def test_it_refuses_what_is_no_module():
    with pytest.raises(TypeError, match=r"torch\.nn\.Module, not str"):
        patch("gpt2")


def test_hooks_added_later_still_run():
    models = twins()
    for model in models:
        layer = model.model.layers[0]
        for module in (model.lm_head, layer.mlp.act_fn, layer.mlp.up_proj, layer.input_layernorm):
            module.register_forward_hook(lambda module, inputs, y: y * 1.5)
    assert_same(*map(step, models))


def test_parts_changed_later_are_followed(monkeypatch):
    models = twins()
    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", lambda q, k, *_: (q, k))
    for model in models:
        model.model.layers[0].mlp.act_fn = nn.ReLU()
        model.loss_function = lambda logits, **_: logits.square().mean()
    assert_same(*map(step, models))


@pytest.mark.parametrize(
    ("family", "changes", "name", "value"),
    [
        ("granite", {}, "logits_scaling", 4.0),
        ("cohere", {"logit_scale": 1.0}, "logit_scale", 4.0),
        ("seed_oss", {"residual_dropout": 0.0}, "residual_dropout", 0.5),
        ("gemma2", {}, "final_logit_softcapping", 0.5),
        ("gemma2", {}, "act", torch.relu),
    ],
)
def test_settings_changed_later_are_followed(family, changes, name, value):
    results = []
    for model in twins(family, **changes):
        for holder in (model.config, *model.modules()):
            if name in vars(holder):
                setattr(holder, name, value)
        torch.manual_seed(1)
        results.append(step(model))
    assert_same(*results)


@pytest.mark.parametrize("name", ["LlamaRMSNorm", "LlamaAttention", "LlamaForCausalLM"])
def test_a_class_changed_later_is_followed(name, monkeypatch):
    ours = twins()[1]
    monkeypatch.setattr(getattr(modeling_llama, name), "forward", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        step(ours)


def test_the_usual_later_changes_keep_the_kernels():
    models = [copy.deepcopy(model) for model in twins("gemma2")]
    for model in models:
        model.resize_token_embeddings(40, mean_resizing=False)
        model.config.use_cache, model.model.norm.eps = False, 0.5
    models[1].load_state_dict(models[0].state_dict())
    with record_launches() as launches:
        assert_same(*map(step, models))
    assert len(ops_in(launches)) == 4


def test_a_tuple_keeps_the_loss_that_stands_before_the_logits():
    models = twins("mixtral", num_local_experts=2, num_experts_per_tok=1)
    inputs = batch() | {"return_dict": False, "output_router_logits": True}
    assert_same(*([x + 0 for x in model(**inputs)[:3]] for model in models))


def test_the_logits_refuse_to_retain_a_gradient_that_bypasses_them():
    with pytest.raises(RuntimeError, match="head=False"):
        twins()[1](**batch()).logits.retain_grad()


def test_labels_may_be_bytes():
    inputs = batch(is_padded=False)
    inputs["shift_labels"] = inputs["labels"].byte()
    assert_same(*(step(model, inputs) for model in twins()))


def test_a_forward_that_someone_replaced_is_left():
    norm = nn.LayerNorm(4)
    norm.forward = abs
    assert "replaced its forward" in patch(norm).left[""] and norm.forward is abs


def test_it_goes_under_the_hooks_of_a_device_map():
    plain, ours = tiny(), tiny()
    for module in (ours, ours.model.norm, ours.model.layers[0].self_attn):
        accelerate.hooks.add_hook_to_module(module, accelerate.hooks.AlignDevicesHook(device()))
    assert not patch(ours).left
    with record_launches() as launches:
        assert_same(step(ours), step(plain))
    assert len(ops_in(launches)) == 4


def test_a_pickle_can_be_patched_again():
    _, ours = twins()
    assert patch(pickle.loads(pickle.dumps(ours))) == patch(copy.deepcopy(ours))


def test_labels_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="10 labels for 12 positions"):
        twins()[1](**batch() | {"labels": batch()["labels"][:, 1:]})


def test_a_device_with_no_kernels_runs_the_original_code(monkeypatch):
    monkeypatch.delitem(kernels._BY_DEVICE, device().type)
    plain, ours = twins("gemma2")
    torch.testing.assert_close(step(ours), step(plain), rtol=0, atol=0)
    assert "its original code runs" in str(patch(ours))
    ours.set_attn_implementation("nuvecgen")
    assert_same(step(ours), step(plain))


@pytest.mark.exhaustive
def test_it_needs_neither_transformers_nor_the_interpreter():
    script = """
import sys
sys.modules["transformers"] = None
import torch
from nuvecgen.nn import RMSNorm, patch
x, model = torch.randn(2, 8), torch.nn.Sequential(torch.nn.LayerNorm(8), RMSNorm(8))
wanted = torch.rms_norm(torch.layer_norm(x, (8,)), (8,))
assert len(patch(model).replaced) == 2 and torch.equal(model(x), wanted)
assert "nuvecgen.codegen" not in sys.modules
"""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["phi3", "gemma2", "gpt2"])
def test_the_metal_kernels_in_the_emulator(family, monkeypatch, request):
    monkeypatch.syspath_prepend(request.path.parents[1] / "metal_hosts")
    from hosts_mps import EmulatedShaders

    monkeypatch.setattr(torch.mps, "compile_shader", EmulatedShaders)
    monkeypatch.setitem(kernels._BY_DEVICE, "cpu", kernels._load("metal_ops"))
    plain, ours = (model.cpu() for model in twins(family))
    ours.set_attn_implementation("nuvecgen")
    inputs = {name: tensor.cpu() for name, tensor in batch().items()}
    with record_launches() as launches:
        assert_same(step(ours, inputs), step(plain, inputs))
    assert not launches
