"""Peak memory of a patched model's training step, planned on tensors with no memory."""

import liger
import pytest
import torch
from training_memory import Ledger, plan


def test_the_ledger_counts_each_storage_while_it_lives():
    with Ledger() as ledger:
        x = torch.empty(100, device="meta")
        view = (x + 1)[:10]
        del x
        torch.empty(50, device="meta")
    assert (ledger.peak, ledger.bytes) == (800, view.untyped_storage().nbytes())


@pytest.mark.exhaustive
@pytest.mark.parametrize("other", ["transformers", "liger"])
def test_a_step_takes_less_than_with(compiling, other):
    if other == "liger" and liger.functional() is None:
        pytest.skip(liger.INSTALL)
    assert compiling(plan, "llama_1b", "nuvecgen")[1] < compiling(plan, "llama_1b", other)[1]
