"""Fake GPUs. They are pickled, so they live where a trial's process can import them."""

import math
import os

from performance_clock import FakeGpu

from nuvecgen.codegen.run.triton_cpu import device, record_launches
from nuvecgen.codegen.runtime.tuning import _gpu_name


class FewerIsFaster(FakeGpu):
    """Each program takes a tick."""

    name = _gpu_name(device())

    def __init__(self, crashes_at=None):
        super().__init__()
        self.crashes_at = crashes_at

    def seconds(self, work):
        with record_launches() as launches:
            work()
        programs = sum(math.prod(launch.grid) for launch in launches)
        if programs == self.crashes_at:
            os._exit(1)
        return programs * self.TICK
