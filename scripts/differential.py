"""Compares converted models with the reference, on as many random graphs as you like.

    python -m scripts.differential --device ort:cpu --graphs 50000 --faults faults/
    python -m scripts.differential --onnx --device openvino:cpu --graphs 3000

A seed always gives the same graph. Each fault is shrunk, printed, and saved as a fixture. The
graphs run in a worker process, so one that crashes or hangs the runtime is a fault like any other.
"""

import argparse
import multiprocessing
import os
import random
import sys
from collections import Counter
from pathlib import Path

from nnconv.converter.errors import NnconvError
from nnconv.plugins.discovery import load_plugins
from tests.differential.checking import HARMLESS, Checker
from tests.differential.onnx_checking import OnnxChecker

SECONDS_PER_GRAPH = 300


def checker_for(arguments):
    kind = OnnxChecker if arguments.onnx else Checker
    return kind(load_plugins(), arguments.device, arguments.target)


def work(arguments, seeds, results):
    checker = checker_for(arguments)
    for seed in seeds:
        program = checker.draw(random.Random(seed))
        results.send(repr(program))
        outcome = checker.check(program)
        if outcome.is_fault:
            report(arguments, checker, seed, checker.shrink(program, outcome))
        elif outcome.status != "pass" and arguments.verbose:
            print(f"seed {seed}, {outcome.form}, {outcome.status}: {outcome.message}\n", flush=True)
        results.send((outcome.status, [step.operator for step in program.steps]))


def report(arguments, checker, seed, program):
    fault = checker.check(program)
    print(f"seed {seed}, {fault.form}, {fault.status}: {fault.message}\n{program}\n", flush=True)
    if arguments.faults:
        save(checker, program, arguments.faults / str(seed))


def save(checker, program, path):
    try:
        checker.save(program, path)
    except NnconvError as error:
        print(f"not saved: {error}\n", flush=True)


def save_all(arguments):
    checker = checker_for(arguments)
    for seed in range(arguments.seed, arguments.seed + arguments.graphs):
        save(checker, checker.draw(random.Random(seed)), arguments.save / str(seed))


def supervise(arguments):
    """Yields each graph's status and operators."""
    context = multiprocessing.get_context("spawn")
    seed, end = arguments.seed, arguments.seed + arguments.graphs
    while seed < end:
        results, sender = context.Pipe(duplex=False)
        job = (arguments, range(seed, end), sender)
        worker = context.Process(target=work, args=job, daemon=True)
        worker.start()
        sender.close()
        running = None
        try:
            while seed < end and results.poll(SECONDS_PER_GRAPH):
                if isinstance(message := results.recv(), str):
                    running = message
                else:
                    seed, running = seed + 1, None
                    yield message
            status = "timeout"
        except EOFError:
            status = "crash"
        worker.kill()
        worker.join()
        if seed < end and running is None:
            sys.exit(f"the worker failed before it could run seed {seed}")
        if seed < end:
            print(f"seed {seed}, {status}\n{running}\n", flush=True)
            seed += 1
            yield status, []


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="ort:cpu")
    parser.add_argument("--onnx", action="store_true", help="draw ONNX graphs, not WebNN graphs")
    parser.add_argument("--target", help="another device's profile, to try on this one")
    parser.add_argument("--graphs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the first graph's")
    parser.add_argument("--faults", type=Path, help="a folder for the shrunk cases")
    parser.add_argument("--save", type=Path, help="write the graphs here for a compiler; run none")
    parser.add_argument("-v", "--verbose", action="store_true", help="say why graphs are refused")
    arguments = parser.parse_args()
    if arguments.save:
        return save_all(arguments)
    if hasattr(os, "nice"):
        os.nice(15)

    statuses, uses = Counter(), Counter()
    for status, operators in supervise(arguments):
        statuses[status] += 1
        uses.update(operators if status == "pass" else ())
        if sys.stderr.isatty():
            print(f"{statuses.total():,}", end="\r", file=sys.stderr)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    print(f"{arguments.device}: {statuses.total():,} graphs: {counts}")
    print(f"those that passed hold {uses.total():,} operators of {len(uses)} kinds")
    sys.exit(bool(statuses.keys() - HARMLESS))


if __name__ == "__main__":
    main()
