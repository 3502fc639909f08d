"""A call of an op that takes lists. PyTorch runs each member, and the results are joined."""

import numpy as np
import yaml
from fuzz_calls import Arguments, Call


def random_call(text, sizes, seed):
    return (ListCall if "joined" in yaml.safe_load(text) else Call)(text, sizes, seed)


class ListCall:
    """Its arguments are those of each member."""

    def __init__(self, text, sizes, seed):
        dim, random = yaml.safe_load(text)["joined"], np.random.default_rng([seed, 2])
        self.first = first = Call(text, sizes, seed)
        self.dtype, self.lists = first.dtype, [n for n, own in first.ins.items() if own.is_list]
        self.axes = {name: own.axis_of(dim, first.parts) for name, own in first.outs.items()}
        shared = [own for own in first.ins.values() if not own.is_list]
        is_fixed = any(dim in own.dims for own in shared)
        is_fixed |= dim != "N" and any("U" in own.dims for own in first.outs.values())
        lengths = random.integers(1, sizes[dim] + 3, random.choice([0, 1, 1, 2, 2])).tolist()
        others = (sizes if is_fixed else sizes | {dim: length} for length in lengths)
        self.members = [first, *(Call(text, own, seed) for own in others)]

    def arguments(self, dtype):
        first = self.first.arguments(dtype)
        return [first, *(self._another(member, first, dtype) for member in self.members[1:])]

    def _another(self, member, first, dtype):
        def redrawn(arrays, **options):
            return arrays | {n: member.draw(n, dtype, **options) for n in self.lists if n in arrays}

        member.random = self.first.random
        pairs = zip(member.outs, first.cotangents, strict=True)
        cotangents = [None if g is None else member.draw(name, dtype) for name, g in pairs]
        return Arguments(redrawn(first.inputs), cotangents, redrawn(first.tangents, is_seed=True))

    def poison(self, arguments, storage):
        for member, own in zip(self.members, arguments, strict=True):
            member.poison(own, storage)

    def expected(self, arguments, storage, precision):
        pairs = zip(self.members, arguments, strict=True)
        each = [member.expected(own, storage, precision) for member, own in pairs]
        return {label: self._joined(label, [own[label] for own in each]) for label in each[0]}

    def _joined(self, label, parts):
        name = label.removeprefix("grad_").removeprefix("tangent_")
        if name in self.axes:
            return np.concatenate(parts, self.axes[name])
        return parts if name in self.lists else np.asarray(sum(parts))

    def results(self, op, arguments):
        def listed(members):
            return members[0] | {
                n: [own[n] for own in members] for n in self.lists if n in members[0]
            }

        inputs, cotangents, tangents = zip(*arguments, strict=True)
        joined = [
            None if parts[0] is None else self._joined(name, parts)
            for name, *parts in zip(self.axes, *cotangents, strict=True)
        ]
        return self.first.results(op, Arguments(listed(inputs), joined, listed(tangents)))
