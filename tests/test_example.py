"""The examples, run as a user runs them.

They need `transformers` or download a model, so they have no `triton` mark.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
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


@pytest.fixture(scope="module")
def small_llama(tmp_path_factory):
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import GPT2Tokenizer, LlamaConfig, LlamaForCausalLM

    folder = tmp_path_factory.mktemp("llama")
    vocabulary = {letter: at for at, letter in enumerate(sorted(ByteLevel.alphabet()))}
    GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=257,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("target", "bits"),
    [
        ("metal", None),
        *(
            pytest.param(*call, marks=pytest.mark.exhaustive)
            for call in [("triton", None), ("triton", 4), ("metal", 4)]
        ),
    ],
)
def test_a_small_random_llama_generates_the_tokens_of_transformers(small_llama, target, bits):
    """The longest prompt grows into a second block of the cache."""
    options = ["--model", small_llama, "--target", target, "--tokens", "4"]
    options += ["--bits", str(bits)] if bits else []
    output = run("generate.py", small_llama, *options, "A", "Paged caches go", "Hello")
    assert "The tokens equal those of transformers" in output
    steps = re.findall(r"^ +\d +(\d+) +([\d,]+)$", output, re.MULTILINE)
    launches, moved = np.int64([(n, size.replace(",", "")) for n, size in steps[1:]]).T
    assert launches.tolist() == [2 * 11 + 3] * 3
    # Each step reads one more key and value for each layer and prompt.
    assert np.diff(moved).tolist() == [2 * 2 * 3 * 32 * 4] * 2


@pytest.mark.exhaustive
def test_the_pretrained_llama_generates_the_tokens_of_transformers(tmp_path):
    output = run("generate.py", tmp_path, "--tokens", "2", "The capital of France is", "Once upon")
    assert "-> ' Paris" in output and "The tokens equal those of transformers." in output
