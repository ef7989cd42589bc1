"""python3 -m installed PREFIX EXAMPLE: the programs installed there run a pipeline to an exact
copy, and so does the example that was built with their library.
"""

import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from fakes.stripe import FakeStripe
from harness import Daemon, Programs, Sqlite, pipeline_config


def main(prefix, example):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stripe = stack.enter_context(FakeStripe(1))
        stripe.account.seed("customer", 250)
        programs = stack.enter_context(closing(Programs(prefix, folder)))
        programs.syncd, programs.syncctl = prefix / "bin/syncd", prefix / "bin/syncctl"
        daemon = stack.enter_context(closing(Daemon(programs))).start()
        copy = Sqlite(folder / "copy.db")
        config = programs.file("books.json", {"id": "books", **pipeline_config(stripe, copy)})
        daemon.ctl("pipeline", "create", "-f", config)
        daemon.ctl("pipeline", "wait", "books", "--for", "ready")
        copy.assert_exact(stripe.account, "customer")

        copy = Sqlite(folder / "embedded.db")
        programs.run(example, programs.file("embedded.json", pipeline_config(stripe, copy)))
        copy.assert_exact(stripe.account, "customer")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
