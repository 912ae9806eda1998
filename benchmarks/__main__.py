"""Run the benchmarks: python benchmarks [SUITE...] [--only TEXT] [--no-memory]. Exits 1 if a target is missed."""

import argparse
import itertools
import sys
from importlib import import_module
from pathlib import Path

from harness import DATA, peak_megabytes, report

SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("*.py"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the contests whose description holds this")
    parser.add_argument("--no-memory", action="store_true", help="skip the peak memory, which takes most of the time")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(unknown)}")
    if not DATA.is_dir():
        parser.error("the data sets are not in ../shared/data; docs/benchmarks.md lists them")
    if arguments.measure:
        index, side = arguments.measure
        contests = import_module(f"suites.{arguments.suites[0]}").contests()
        work = getattr(next(itertools.islice(contests, int(index), None)), side)
        if side == "ours":
            work()
        print(peak_megabytes(work))
        return 0
    print("| Work | Peer | oddsmith | Peer | Ratio | Target | oddsmith's peak | Peer's peak |\n" + "|---" * 8 + "|")
    met = [
        report(suite, index, contest, not arguments.no_memory)
        for suite in arguments.suites or SUITES
        for index, contest in enumerate(import_module(f"suites.{suite}").contests())
        if arguments.only in contest.work
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
