"""Plays random histories against the build in build/, and compares each copy with the model."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from harness import ROOT, Postgres, Programs, Sqlite, disposable_postgres

from . import mutants
from .history import DAEMON_EVERY, Failure, play
from .scenes import SCENES
from .topics import TOPICS, seeds_about


def attempt(build, server, seed):
    """Gives the failure's text, or None. With no Postgres server, the copy is in SQLite.

    `seed` may also be the name of a scene.
    """
    scene = SCENES.get(seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="syncd-model-")))
        destination = (stack.enter_context(closing(Postgres(server))) if server
                       else Sqlite(folder / "copy.db"))
        try:
            play(scene.seed() if scene else seed,
                 stack.enter_context(closing(Programs(build, folder))), destination, scene=scene)
        except Failure as failure:
            return str(failure)
    return None


def failures(build, server, seeds, jobs):
    """Gives each seed that fails, and its text. Closing it spares the seeds that have not begun."""
    pool = ProcessPoolExecutor(jobs)
    try:
        texts = pool.map(partial(attempt, build, server), seeds)
        yield from ((seed, text) for seed, text in zip(seeds, texts) if text)
    finally:
        pool.shutdown(cancel_futures=True)


def check_seeds(seeds, kinds, jobs):
    exact = True
    for kind in kinds:
        with ExitStack() as stack:
            server = stack.enter_context(disposable_postgres()) if kind == "postgres" else None
            failed = 0
            for failed, (_, text) in enumerate(failures(ROOT / "build", server, seeds, jobs), 1):
                # The whole history is long, so it is shown for a seed that is played alone.
                print(text if len(seeds) == 1 else text[text.index("\nseed ") + 1:], flush=True)
        print(f"{kind}: {len(seeds) - failed} of {len(seeds)} seeds end exact", flush=True)
        exact &= not failed
    return exact


def without_daemon(seeds):
    """The daemon's copy is known to be wrong only after a long time-out."""
    return [seed for seed in seeds if seed % DAEMON_EVERY]


def seeds_for(mutant, seeds):
    if mutant.scene:
        return [mutant.scene]
    return without_daemon(seeds_about(mutant.topic, len(seeds)) if mutant.topic else seeds)


def check_mutants(seeds, chosen, jobs):
    scenes = sorted({mutant.scene for mutant in chosen if mutant.scene})
    plain = [] if all(mutant.scene for mutant in chosen) else without_daemon(seeds)
    if not check_seeds([*scenes, *plain], ["sqlite"], jobs):
        return False
    survivors = 0
    with tempfile.TemporaryDirectory(prefix="syncd-mutants-") as folder:
        tree = mutants.copy_tree(Path(folder))
        for mutant in chosen:
            with mutants.built(mutant, tree) as build, \
                    closing(failures(build, None, seeds_for(mutant, seeds), jobs)) as found:
                seed, _ = next(found, (None, None))
            verdict = f"{mutant.scene or f'seed {seed}'} fails" if seed else "no seed fails"
            print(f"{verdict:<26} {mutant.rule}: {mutant.fault}", flush=True)
            survivors += not seed
    if survivors:
        print(f"error: no seed noticed {survivors} of the mutants", file=sys.stderr)
    return not survivors


def positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="./dev model", description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("seeds", nargs="?", type=positive, default=50, metavar="SEEDS",
                       help="play seeds 1 to this one (50)")
    which.add_argument("--seed", type=positive, help="play this seed alone")
    which.add_argument("--scene", choices=list(SCENES), help="play this fixed history alone")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--destination", choices=["postgres", "sqlite"], help="default: both")
    where.add_argument("--mutants", nargs="?", const="", metavar="TEXT",
                       help="break one rule at a time in a temporary copy of the tree, and fail "
                            "unless some seed notices each; on SQLite. TEXT picks by description")
    parser.add_argument("--topic", choices=[topic.__name__ for topic in TOPICS],
                        help="play that many of the seeds that have this topic")
    parser.add_argument("--jobs", type=positive, default=16, help="seeds at once (16)")
    options = parser.parse_args()

    seeds = [options.seed] if options.seed else range(1, options.seeds + 1)
    if options.topic and not options.seed:
        seeds = seeds_about(options.topic, options.seeds)
    if options.mutants is not None:
        chosen = [each for each in mutants.MUTANTS
                  if options.mutants in f"{each.rule}: {each.fault}"]
        if not chosen:
            parser.error(f"no mutant's description has {options.mutants!r}")
        return check_mutants(seeds, chosen, options.jobs)
    kinds = [options.destination] if options.destination else ["postgres", "sqlite"]
    return check_seeds([options.scene] if options.scene else seeds, kinds, options.jobs)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
