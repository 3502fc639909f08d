"""The examples, run as a user runs them.

They need `transformers` or download a model, so they have no `triton` mark.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def run(name, folder, *options):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    result = subprocess.run(
        [sys.executable, EXAMPLES / name, *options],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_step_matches(output, gradients):
    exact, ours = (
        [float(loss) for loss in re.search(rf"{label} +(\S+) +(\S+)", output).groups()]
        for label in ("PyTorch float64", "nuvecgen bfloat16")
    )
    assert ours[0] == pytest.approx(exact[0], rel=1e-2)
    assert ours[0] - ours[1] == pytest.approx(exact[0] - exact[1], rel=0.25)
    count, ratio = re.search(r"In (\d+) gradients, .* at most\s(\S+),", output).groups()
    assert int(count) == gradients and 0 < float(ratio) <= 2
    assert torch.cuda.is_available() or "as sm_90 code" in output


def test_a_training_step_of_a_small_random_model_matches_pytorch(tmp_path):
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

    vocabulary = {letter: at for at, letter in enumerate(sorted(ByteLevel.alphabet()))}
    GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=257, n_embd=64, n_head=2, n_layer=2, initializer_range=0.1)
    GPT2LMHeadModel(config).save_pretrained(tmp_path)
    text = "A gradient is just another graph, so one compiler writes both kernels."
    options = ("--model", tmp_path, "--layers", "1", "--text", text)
    assert_step_matches(run("train_distilgpt2.py", tmp_path, *options), gradients=16)


@pytest.mark.exhaustive
def test_a_training_step_of_the_pretrained_model_matches_pytorch(tmp_path):
    assert_step_matches(run("train_distilgpt2.py", tmp_path), gradients=76)


@pytest.mark.exhaustive
def test_quantized_projections_and_attention_match_the_dequantized_model(tmp_path):
    output = run("quantize_distilgpt2.py", tmp_path)
    assert "PyTorch ' York', nuvecgen ' York'" in output
    error, change = map(float, re.search(r"error (\S+), .* by (\S+)", output).groups())
    assert error < 1e-4 and change > 100 * error
