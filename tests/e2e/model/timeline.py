"""Every version of every object, and what `synced_through` and `listed_at` must mean."""

import math
from collections import defaultdict
from threading import RLock
from typing import NamedTuple

from fakes.stripe import STREAMS, Json

NEVER = math.inf


class Claim(NamedTuple):
    """What syncd says of a table. A time of 0 claims nothing."""

    synced_through: int = 0  # it has each change that was announced by then
    listed_at: int = 0  # it has each change that was made by then

    def joined(self, other):
        return Claim(*map(max, self, other))


class Version(NamedTuple):
    made_at: int
    announced_at: float  # when its event enters Stripe's list; or NEVER
    row: Json | None  # None while the object does not exist


class Timeline:
    """Hold `lock` from a change until it is noted, so that no check falls between the two."""

    def __init__(self, tables, follows_platform=False):
        """A pipeline that names its connected accounts answers for them while they are away too."""
        self._tables, self._follows_platform = set(tables), follows_platform
        self.lock = RLock()
        self._versions = defaultdict(dict)  # by account and table, then by id; oldest first
        self._reachable_from = {}

    def note(self, account, tables, made_at, announced_at):
        """Adds a version for each object of these tables that has changed since the last call."""
        for table in self._tables.intersection(tables):
            known = self._versions[account.id, table]
            rows = {row["id"]: row for row in account.truth(table)}
            for object_id in known.keys() | rows.keys():
                versions = known.setdefault(object_id, [Version(0, 0, None)])
                if versions[-1].row != rows.get(object_id):
                    versions.append(Version(made_at, announced_at, rows.get(object_id)))

    def note_reachable(self, account, since):
        """An earlier claim says nothing of this account, which was not connected then."""
        self._reachable_from[account.id] = since if self._follows_platform else 0

    def check(self, destination, claims, excluded):
        """Fails if a table lacks a change that its claim covers.

        A row may be ahead of the claim, but must be a version that its object really had.
        """
        present = destination.tables() if claims else set()
        for table, claim in claims.items():
            rows = destination.rows(table) if table in present else []
            stored = {(row["_account_id"], row["id"]): row for row in rows}
            with self.lock:
                for key, allowed in self._allowed_versions(table, claim):
                    problem = _lag(destination, table, stored.get(key), allowed, excluded[table])
                    assert not problem, f"{table} has {claim}, but {key[1]} of {key[0]} {problem}"

    def _allowed_versions(self, table, claim):
        """For each object: the last version that the claim covers, and all later ones."""
        for account_id, since in self._reachable_from.items():
            through, listed_at = (time if time and time >= since else -1 for time in claim)
            for object_id, versions in self._versions[account_id, table].items():
                covered = [index for index, each in enumerate(versions)
                           if each.announced_at <= through or each.made_at <= listed_at]
                if covered:
                    yield (account_id, object_id), versions[covered[-1]:]


def _changes_lists(table, versions):
    """Active and inactive prices are two lists, so a load can miss one that moves between them."""
    return len(STREAMS[table].passes) > 1 and len(
        {each.row["active"] for each in versions if each.row}) > 1


def _lag(destination, table, stored, allowed, excluded):
    """None if `stored` is one of the allowed versions, and otherwise how it is behind."""
    def fault(version):
        if stored is None or version.row is None:
            return None if stored is version.row else "is missing" if version.row else "is extra"
        names = destination.differing_fields(table, stored, version.row, excluded)
        return f"differs in {names}" if names else None

    if not all(map(fault, allowed)) or (stored is None and _changes_lists(table, allowed)):
        return None
    return f"{fault(allowed[0])}, as of {allowed[0].made_at or 'the start'}"
