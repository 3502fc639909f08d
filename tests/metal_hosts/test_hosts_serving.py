"""The serving ops through MLX, which returns a new cache, and MPS, which writes into it."""

import numpy as np
import pytest
from harness.arrays import as_tuple
from harness.bounds import assert_close, by_largest
from harness.ops import spec_of
from hosts_frameworks import Mps
from serving_cases import CASES

pytestmark = pytest.mark.exhaustive


@pytest.mark.parametrize("name", dict.fromkeys(case.op for case in CASES))
def test_two_calls_of_each_op(host, op, name):
    for case in [case for case in CASES if case.op == name][:2]:
        arrays = host.arrays(case.inputs)
        found, spec = as_tuple(op(name)(*arrays, **case.params)), spec_of(name)
        for ours, theirs in zip(host.numpys(found), case.expected().values(), strict=True):
            assert_close(ours, theirs, by_largest)
        for tensor, array, before in zip(spec.inputs, arrays, case.inputs, strict=True):
            if array is None:
                continue
            if isinstance(host, Mps) and tensor.name in spec.overwrites.values():
                assert array is found[-1]
            else:
                np.testing.assert_array_equal(host.numpy(array), before)
