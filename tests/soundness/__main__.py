import argparse
import secrets
import sys
import tempfile
import time
from pathlib import Path

from tests.soundness import policies, product, runs, tally, trials


def main():
    options = _options()
    print(f"seed {options.seed}", flush=True)
    made = [trials.make(options.seed, world, number) for world in runs.SERVERS for number in range(options.trials)]
    with tempfile.TemporaryDirectory(prefix="soundness-") as scratch:
        folder = Path(tempfile.mkdtemp(dir=options.keep or scratch)).resolve()
        tested = product.of_commit(options.against, folder) if options.against else product.current()
        began = time.monotonic()
        played = runs.play(tested, [trial for trial in made if trial.name in (options.only or [trial.name])], folder)
        ruled = [] if options.against or options.only else policies.play(options.seed, options.trials // 4, folder)

    comparisons = [comparison for each in played for comparison in tally.compare(each)]
    offenders = [comparison for comparison in comparisons if comparison.offence]
    # One fault shows in many of a trial's checks, so the first of each kind stands for them.
    for offender in reversed({(each.played.trial.name, each.offence): each for each in reversed(offenders)}.values()):
        print(offender.describe(), end="\n\n")
    _print_counts(comparisons)
    print(f"\n{policies.report(ruled)}")
    offences = len(offenders) + sum(bool(each.offence) for each in ruled)
    print(f"\nseed {options.seed}: {len(played)} trials in {time.monotonic() - began:.0f} s, {offences} offences")
    return 1 if offences or not played else 0


def _options():
    parser = argparse.ArgumentParser("python -m tests.soundness", description="Hold results against worlds' ledgers.")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--trials", type=int, default=200, help="for each of the three worlds")
    parser.add_argument("--against", metavar="COMMIT", help="test that commit's worlddoor, in place of this one")
    parser.add_argument("--only", action="append", metavar="TRIAL", help="such as flask-0017; may be repeated")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the scenarios and bundles under this folder")
    return parser.parse_args()


def _print_counts(comparisons):
    checks = tally.count([each for each in comparisons if each.entry])
    verdicts = tally.count([each for each in comparisons if not each.entry])
    print(f"{'':<24}{'checks':>10}{'verdicts':>10}")
    for name in checks:
        print(f"{name:<24}{checks[name]:>10}{verdicts[name]:>10}")
    rates = (counts["doubt on other calls"] / (counts["about other calls"] or 1) for counts in (checks, verdicts))
    print(f"{'rate of that doubt':<24}" + "".join(f"{rate:>10.1%}" for rate in rates))


sys.exit(main())
