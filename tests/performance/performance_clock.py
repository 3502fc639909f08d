"""Stands where a GPU's clock would, so that the code around it can run anywhere."""

from nuvecgen.codegen.bench.timing import Gpu
from nuvecgen.codegen.run.triton_cpu import device


class FakeGpu(Gpu):
    TICK = 1e-5
    name = "a fake clock"
    copy_bandwidth = 1e9

    def __init__(self):
        self.device, self.timed = device().type, 0

    def seconds(self, work):
        work()
        work()
        self.timed += 1
        return self.TICK

    def replay_seconds(self, work):
        return self.seconds(work) / 2

    def peak_bytes(self, work):
        work()
        return 2**20
