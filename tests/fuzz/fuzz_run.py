"""Tries many random specs, and writes each one that fails, reduced, as a case for `cases/`.

FOLDER/results.jsonl gets a line as each seed ends, which holds the case too. A seed that crashes
or hangs its process loses no other. The status is 1 unless every seed that ran agrees.
"""

import argparse
import json
import multiprocessing
import sys
import time
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path

from fuzz_cases import TARGETS
from fuzz_specs import random_spec
from fuzz_worker import serve


class Worker:
    """A process, and what it has said of its seed."""

    def __init__(self, options, serve):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        arguments = (theirs, options.targets, options.reduce_seconds)
        self.process = context.Process(target=serve, args=arguments, daemon=True)
        self.process.start()
        theirs.close()
        self.seed, self.heard = None, time.monotonic()

    def begin(self, seed):
        self.seed, self.case, self.fault, self.began = seed, None, "", time.monotonic()
        self.connection.send(seed)

    def listen(self):
        """Returns `ready` once it wants a seed, and `crashed` if it is gone."""
        try:
            word, value = self.connection.recv()
        except (EOFError, OSError):
            return "crashed"
        self.heard = time.monotonic()
        if word == "failed":
            self.fault = value
        elif word != "ready":
            self.case = value
        return word

    def result(self, word):
        outcome = "failed" if self.fault else "agrees" if word == "ready" else word
        result = {"seed": self.seed, "outcome": outcome}
        result["seconds"] = round(time.monotonic() - self.began, 1)
        if self.case:
            result["features"] = sorted(random_spec(self.seed).features)
        if self.case and outcome != "agrees":
            result |= {"target": self.case.target, "fault": self.fault, "case": str(self.case)}
        return result

    def stop(self):
        self.process.kill()
        self.process.join()
        self.connection.close()


def results(options, serve=serve):
    """Each seed's result, as it ends. One that the time limit cuts short has none."""
    seeds, end = list(range(options.first, options.end))[::-1], time.monotonic() + options.seconds
    workers = [Worker(options, serve) for _ in seeds[: options.jobs]]
    try:
        while workers and time.monotonic() < end:
            speaking = wait([worker.connection for worker in workers], 1)
            for worker in list(workers):
                word = worker.listen() if worker.connection in speaking else ""
                if not word and time.monotonic() - worker.heard > options.seed_seconds:
                    word = "timed out"
                if word not in ("ready", "crashed", "timed out"):
                    continue
                if worker.seed is not None:
                    yield worker.result(word)
                elif word != "ready":
                    raise RuntimeError(f"A worker {word} before its first seed.")
                if word == "ready" and seeds:
                    worker.begin(seeds.pop())
                else:
                    worker.stop()
                    workers.remove(worker)
                    workers += [Worker(options, serve)] if seeds else []
        yield from (own.result("failed") for own in workers if own.seed is not None and own.fault)
    finally:
        for worker in workers:
            worker.stop()


def parse(words):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("end", type=int, help="the seed after the last")
    add("folder", type=Path)
    add("--jobs", type=int, default=1, help="worker processes (1)")
    add("--targets", nargs="+", choices=TARGETS, default=TARGETS, help="(all of them)")
    add("--seconds", type=float, default=float("inf"), help="for the whole run (no limit)")
    add("--seed-seconds", type=float, default=120, help="for one seed on one target (120)")
    add("--reduce-seconds", type=float, default=30, help="for reducing one failure (30)")
    return parser.parse_args(words)


def main(options):
    options.folder.mkdir(parents=True, exist_ok=True)
    counts = Counter()
    with (options.folder / "results.jsonl").open("a") as log:
        for result in results(options):
            seed, outcome = result["seed"], result["outcome"]
            counts[outcome] += 1
            print(json.dumps(result), file=log, flush=True)
            if "case" in result:
                (options.folder / f"{seed}.yaml").write_text(result["case"])
                outcome += f" on {result['target']}: {result['fault'][:200]!r}"
            print(seed, outcome, flush=True)
    print(f"Of {options.end - options.first} seeds, {counts.total()} ran: {dict(counts)}")
    return int(counts.keys() != {"agrees"})


if __name__ == "__main__":
    sys.exit(main(parse(sys.argv[1:])))
