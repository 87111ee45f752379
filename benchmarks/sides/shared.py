"""Each script here does one piece of work, as phenoweave or as its peer, and prints its figures as JSON."""

import json
import sys
import time


def clocked(work):
    """Its result, and the seconds that it took."""
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def answer(*sides):
    """Runs the side that the command line names."""
    name, *arguments = sys.argv[1:]
    print(json.dumps(next(side for side in sides if side.__name__ == name)(*arguments)))
