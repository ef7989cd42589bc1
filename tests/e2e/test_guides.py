"""The examples of the guides for those who use the copy. harness/guide.py runs them."""

import re

from fakes.stripe import seed_business
from harness import Sqlite


def test_the_readme(new_guide, programs, account):
    seed_business(account, 3)
    guide = new_guide("README.md")
    printed = "".join(guide.run("A first pipeline"))

    paid = sum(invoice["status"] == "paid" for invoice in account.truth("invoice"))
    assert re.findall(r"^ ?paid *\| *(\d+)$", printed, re.M) == [str(paid)] * 2
    assert printed.endswith("\nno differences remain\n")
    for copy in Sqlite(programs.folder / "stripe.db"), guide.copy:
        copy.assert_exact(account, "customer", "invoice", "line_item")
