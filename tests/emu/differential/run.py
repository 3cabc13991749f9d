"""Runs random kernels unspilled and spilled, and compares the bits.

    python -m tests.emu.differential.run [--generator KIND] [--first BATCH] [--batches N] [--kernels N]
    python -m tests.emu.differential.run --only KERNEL      runs one kernel, such as assembly_104071
    python -m tests.emu.differential.run --show KERNEL      prints its launch, the path of its object, and its source

The exit status is 1 if a kernel is wrong, or if 1% or more of one generator's kernels are refused.
"""

import argparse
import re
import sys

from tests.emu.differential.batches import GENERATORS, SEEDS_PER_BATCH, Tally


def batch_of(name):
    """A batch with that kernel alone."""
    for kind in GENERATORS.values():
        if match := re.fullmatch(rf"{kind.PREFIX}_([0-9]+)", name):
            number, index = divmod(int(match[1]), SEEDS_PER_BATCH)
            return kind(number, [index])
    examples = " or ".join(f"{kind.PREFIX}_104071" for kind in GENERATORS.values())
    raise argparse.ArgumentTypeError(f"{name!r} is no kernel's name, as {examples} is")


def within(least, most):
    def number(text):
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return int(text)

    return number


def passes(tally):
    return not tally.wrong and 100 * len(tally.refused) < tally.same + len(tally.refused)


def counts(tally):
    same = f"{tally.same} the same ({tally.below_top} below the top)"
    return f"{same}, {len(tally.refused)} refused, {len(tally.wrong)} wrong"


def run(batches):
    tally = Tally()
    for batch in batches:
        print(f"{batch}: so far {counts(batch.run_other_ranges(batch.run(tally)))}", flush=True)
    print(*tally.refused, *tally.wrong, sep="\n")
    return tally


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--generator", choices=[*GENERATORS, "both"], default="both")
    parser.add_argument("--first", type=within(0, 10**6), default=0)
    parser.add_argument("--batches", type=within(1, 10**6), default=20, help="of each generator")
    parser.add_argument("--kernels", type=within(1, SEEDS_PER_BATCH), default=200, help="in each batch")
    parser.add_argument("--only", metavar="KERNEL", type=batch_of)
    parser.add_argument("--show", metavar="KERNEL", type=batch_of)
    options = parser.parse_args(arguments)
    if batch := options.show:
        (kernel,) = batch.kernels
        print(f"// {batch}: {kernel.groups} groups of {kernel.threads}, {kernel.dynamic_lds} bytes of dynamic LDS")
        print(f"// {batch.build()}\n{kernel.source}")
        return 0
    if options.only:
        return int(not passes(run([options.only])))
    numbers = range(options.first, options.first + options.batches)
    tallies = {
        name: run(kind(number, range(options.kernels)) for number in numbers)
        for name, kind in GENERATORS.items()
        if options.generator in (name, "both")
    }
    for name, tally in tallies.items():
        print(f"{name} kernels: {counts(tally)}: {'passed' if passes(tally) else 'FAILED'}")
    return int(not all(map(passes, tallies.values())))


if __name__ == "__main__":
    sys.exit(main())
