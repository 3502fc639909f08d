"""What each of two processes checks. Run as: nn_ranks.py RANK FOLDER"""

import datetime
import sys

import torch
import torch.distributed as dist
from nn_models import assert_same, batch, gradients, ops_in, tiny
from torch.distributed.fsdp import fully_shard

from nuvecgen.codegen.run.triton_cpu import record_launches
from nuvecgen.nn import patch


def assert_trains(model, call, whole, fuses_head=True):
    plain = tiny("qwen3")
    for rank in range(2):
        (plain(**batch(rank)).loss / 2).backward()
    with record_launches() as launches:
        output = call(**batch(dist.get_rank()))
        output.loss.backward()
    assert_same({name: whole(x) for name, x in gradients(model).items()}, gradients(plain))
    assert len(ops_in(launches)) == 3 + fuses_head
    assert not fuses_head or output.logits._value is None, "the logits were computed"


def fsdp2(mesh, is_patched_first, shards_head):
    model = tiny("qwen3")
    if is_patched_first:
        patch(model)
    for module in (*model.model.layers, *[model.lm_head] * shards_head, model):
        fully_shard(module, mesh=mesh)
    if not is_patched_first:
        assert not patch(model).left
    assert_trains(model, model, lambda x: x.full_tensor(), not shards_head)


def main(rank, folder):
    store, timeout = dist.FileStore(f"{folder}/store", 2), datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", store=store, rank=int(rank), world_size=2, timeout=timeout)
    mesh = dist.init_device_mesh("cpu", (2,))
    for options in ((True, False), (False, False), (True, True)):
        fsdp2(mesh, *options)
    patch(model := tiny("qwen3"))
    parallel = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    assert_trains(model, parallel, lambda x: x)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
