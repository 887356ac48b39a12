"""Runs one target under atheris. Arguments: its name, then libFuzzer's."""

import random
import sys

import atheris

from tests.fuzz import mutating


def main():
    with atheris.instrument_imports(include=["parley_client", "parleyd"]):
        from tests.fuzz import scratch
        from tests.fuzz.targets import TARGETS
    target = TARGETS[sys.argv.pop(1)]
    # atheris replaces `Mutate` once fuzzing begins, so it is looked up late.
    mutator = mutating.Mutator(target.seeds, lambda data, most: atheris.Mutate(data, most))

    def mutate(data, most, seed):
        return mutator.mutate(data, most, random.Random(seed))

    scratch.confine()
    atheris.Setup(sys.argv, target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
