"""Every version of every object, and the invariant that `synced_through` must keep."""

import math
from collections import defaultdict
from threading import RLock
from typing import NamedTuple

from fakes.stripe import Json

NEVER = math.inf


class Version(NamedTuple):
    announced_at: float  # when its event enters Stripe's list; or NEVER
    row: Json | None  # None while the object does not exist


class Timeline:
    """Hold `lock` from a change until it is noted, so that no check falls between the two."""

    def __init__(self):
        self.lock = RLock()
        self._versions = defaultdict(dict)  # by account and table, then by id; oldest first
        self._reachable_from = {}

    def note(self, account, tables, announced_at):
        """Adds a version for each object of these tables that has changed since the last call."""
        for table in tables:
            known = self._versions[account.id, table]
            rows = {row["id"]: row for row in account.truth(table)}
            for object_id in known.keys() | rows.keys():
                versions = known.setdefault(object_id, [Version(0, None)])
                if versions[-1].row != rows.get(object_id):
                    versions.append(Version(announced_at, rows.get(object_id)))

    def note_reachable(self, account, since):
        """An earlier claim says nothing of this account, which was not connected then."""
        self._reachable_from[account.id] = since

    def check(self, destination, claims, excluded):
        """Fails if a table lacks a change that was announced by the time that `claims` has for it.

        A row may be ahead of the claim, but must be a version that its object really had.
        """
        present = destination.tables() if claims else set()
        for table, through in claims.items():
            rows = destination.rows(table) if table in present else []
            stored = {(row["_account_id"], row["id"]): row for row in rows}
            with self.lock:
                for account_id, since in self._reachable_from.items():
                    known = self._versions[account_id, table] if since <= through else {}
                    for object_id, versions in known.items():
                        problem = _lag(destination, table, stored.get((account_id, object_id)),
                                       _from_the_last_due(versions, through), excluded[table])
                        assert not problem, (f"{table} is said to be synced through {through}, "
                                             f"but {object_id} of {account_id} {problem}")


def _from_the_last_due(versions, through):
    due = max(index for index, each in enumerate(versions) if each.announced_at <= through)
    return versions[due:]


def _lag(destination, table, stored, allowed, excluded):
    """None if `stored` is one of the allowed versions, and otherwise how it is behind."""
    def fault(version):
        if stored is None or version.row is None:
            return None if stored is version.row else "is missing" if version.row else "is extra"
        names = destination.differing_fields(table, stored, version.row, excluded)
        return f"differs in {names}" if names else None

    if not all(map(fault, allowed)):
        return None
    return f"{fault(allowed[0])}, as of {allowed[0].announced_at or 'the start'}"
