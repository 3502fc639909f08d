"""A patched model among the other tools of training."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import torch
import transformers
from nn_models import assert_same, batch, gradients, ops_in, randomized, step, tiny, twins
from torch.utils.flop_counter import FlopCounterMode

from nuvecgen.codegen.run.triton_cpu import device, record_launches
from nuvecgen.nn import patch

slow = pytest.mark.exhaustive
HEAD = "linear_cross_entropy"


def test_accumulation_divides_by_the_count_of_the_whole_batch():
    plain, ours = twins()
    for model in (plain, ours):
        model(**batch(0), num_items_in_batch=torch.tensor(17)).loss.backward()
        inputs = batch(1, is_padded=False)
        model(**inputs, shift_labels=inputs["labels"], num_items_in_batch=17).loss.backward()
    assert_same(gradients(ours), gradients(plain))


@pytest.mark.parametrize("is_reentrant", [False, pytest.param(True, marks=slow)])
def test_checkpointing(is_reentrant):
    plain, ours = twins()
    ours.gradient_checkpointing_enable(
        gradient_checkpointing_kwargs={"use_reentrant": is_reentrant}
    )
    assert_same(step(ours), step(plain))


@pytest.mark.parametrize("is_autocast", [True, False])
@pytest.mark.parametrize(
    "family", ["qwen3", *(pytest.param(n, marks=slow) for n in ("gemma2", "gpt2"))]
)
def test_bfloat16_is_as_near_to_float32_as_the_plain_model_is(family, is_autocast):
    plain, ours = twins(family)
    exact, errors = step(plain), []
    for model in (plain, ours):
        model.to(torch.float32 if is_autocast else torch.bfloat16)
        with record_launches() as launches:
            found = step(
                model, call=torch.autocast(device().type, torch.bfloat16, is_autocast)(model)
            )
        errors.append(sum((found[name] - exact[name]).norm() for name in exact))
    assert len(ops_in(launches)) == (3 if family == "gpt2" else 4)
    assert errors[1] <= 1.5 * errors[0]


@pytest.mark.parametrize(
    ("options", "is_patched_first"),
    [
        ({"target_modules": "all-linear"}, False),
        ({"target_modules": ["q_proj", "lm_head"]}, True),
        pytest.param({"target_modules": ["q_proj", "lm_head"]}, False, marks=slow),
        pytest.param({"modules_to_save": ["lm_head", "norm"]}, True, marks=slow),
    ],
)
def test_lora(options, is_patched_first):
    models = []
    for is_patched in (False, True):
        model = tiny("mistral")
        if is_patched and is_patched_first:
            patch(model)
        config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, **options)
        models.append(randomized(peft.get_peft_model(model, config)))
    has_plain_head = "lm_head" not in str(options)
    if not is_patched_first:
        assert bool(patch(models[1]).left) != has_plain_head
    with record_launches() as launches:
        assert_same(step(models[1]), step(models[0]))
    assert (HEAD in ops_in(launches)) == has_plain_head


@pytest.mark.parametrize(
    ("family", "backend"),
    [
        ("llama", "aot_eager"),
        pytest.param("gpt2", "aot_eager", marks=slow),
        pytest.param("phi3", "aot_eager", marks=slow),
        pytest.param("gemma2", "inductor", marks=slow),
    ],
)
def test_it_compiles_to_one_graph(family, backend):
    torch.compiler.reset()
    plain, ours = twins(family)
    ours.set_attn_implementation("nuvecgen")
    with record_launches() as launches:
        found = step(ours, call=torch.compile(ours, fullgraph=True, backend=backend))
    assert_same(found, step(plain))
    assert len(ops_in(launches)) == (4 if family == "gpt2" else 5)


@pytest.mark.parametrize("bf16", [False, pytest.param(True, marks=slow)])
def test_trainer(bf16, tmp_path):
    inputs = {name: tensor.cpu() for name, tensor in batch().items()}
    rows = [{"unused": "text", **{n: x[at] for n, x in inputs.items()}} for at in range(2)]
    arguments = transformers.TrainingArguments(
        tmp_path,
        max_steps=2,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        optim="sgd",
        learning_rate=0.1,
        bf16=bf16,
        use_cpu=device().type == "cpu",
        report_to=[],
    )
    results = []
    for model in twins():
        trainer = transformers.Trainer(model, arguments, train_dataset=rows)
        with record_launches() as launches:
            loss = trainer.train().training_loss
        results.append((loss, model.state_dict(), trainer.predict(rows).predictions))
    assert HEAD in ops_in(launches)
    if bf16:
        assert results[1][0] == pytest.approx(results[0][0], rel=2**-7)
    else:
        assert_same(*results)


def test_functional_gradients():
    def loss(parameters, model):
        return torch.func.functional_call(model, parameters, (), batch(is_padded=False)).loss

    assert_same(*(torch.func.grad(loss)(dict(m.named_parameters()), m) for m in twins()))


@pytest.mark.parametrize("family", ["llama", pytest.param("gemma2", marks=slow)])
def test_logits_are_computed_when_used_and_take_gradients(family):
    class Doubled(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: 2 * x)

    results = []
    for model in twins(family):
        loss, logits, *_ = model(**batch(), return_dict=False)
        widened = logits.clone().float()
        if results:
            assert widened.shape == (2, 6, 37) and logits._value is widened._value is None
        (loss + Doubled.apply(widened).sin().mean() + logits[:, 0].mean()).backward()
        results.append((logits, gradients(model)))
    assert_same(*results)


def test_logits_are_never_those_of_a_later_weight():
    _, ours = twins()
    output = ours(**batch())
    ours.lm_head.weight.data += 1
    with pytest.raises(RuntimeError, match="weight has since been updated"):
        output.logits.argmax(-1)


def test_a_copy_is_patched_and_uses_its_own_weights():
    plain, ours = twins()
    plain, ours = randomized(plain), randomized(copy.deepcopy(ours))
    with record_launches() as launches:
        assert_same(step(ours), step(plain))
    assert len(ops_in(launches)) == 4


def test_a_replica_of_data_parallel_uses_its_own_weights():
    _, ours = twins()
    replica = ours.model.norm._replicate_for_data_parallel()
    replica.weight = torch.zeros(16, device=device())
    assert not replica(torch.ones(2, 16, device=device())).any()


@slow
def test_a_checkpoint_and_a_pickle_load_without_nuvecgen(tmp_path):
    plain, ours = twins()
    torch.save((ours, batch(), plain(**batch()).loss.detach()), tmp_path / "pickle.pt")
    ours.set_attn_implementation("nuvecgen")
    ours.save_pretrained(tmp_path)
    script = """
import sys
sys.modules["nuvecgen"] = None
import torch, transformers
model, inputs, loss = torch.load("pickle.pt", weights_only=False)
for own in (model, transformers.AutoModelForCausalLM.from_pretrained(".").to(model.device)):
    torch.testing.assert_close(own(**inputs).loss, loss)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@slow
def test_fsdp2_and_ddp_on_two_ranks(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TRITON_INTERPRET": "1"}
    command = [sys.executable, Path(__file__).with_name("nn_ranks.py")]
    ranks = [subprocess.Popen([*command, rank, tmp_path], env=environment) for rank in "01"]
    try:
        assert [rank.wait(timeout=900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_recomputing_the_gated_unit_repeats_no_product():
    counts = []
    for model in twins():
        loss = model.model(batch()["input_ids"]).last_hidden_state.sum()
        with FlopCounterMode(display=False) as counter:
            loss.backward()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0
