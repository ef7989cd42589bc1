"""Every version of every object, and what each of syncd's claims about a table must mean."""

import json
import math
from collections import defaultdict
from functools import lru_cache
from threading import RLock
from typing import NamedTuple

from fakes.stripe import KINDS, Json

NEVER = math.inf


class Claim(NamedTuple):
    """What syncd says of a table. A time of 0 claims nothing."""

    synced_through: int = 0  # it has each change that was announced by then
    listed_at: int = 0  # it has each change that was made by then, if a list shows it
    completed_at: int = 0  # a whole run began then, so it has each change that was due

    def joined(self, other):
        return Claim(*map(max, self, other))


class Since(NamedTuple):
    """For each time in a Claim: the least value that covers a change, or NEVER."""

    announced: float = NEVER
    listed: float = NEVER
    due: float = NEVER


FROM_THE_START = Since(0, 0, 0)


class Version(NamedTuple):
    since: Since
    row: Json | None  # None while the object does not exist


class Timeline:
    """Hold `lock` from a change until it is noted, so that no check falls between the two."""

    def __init__(self, tables, follows_platform=False):
        """A pipeline that names its connected accounts answers for them while they are away too."""
        self._tables, self.follows_platform = set(tables), follows_platform
        self.lock = RLock()
        self.last_due = 0  # by then a whole run owes every change so far that is ever due
        self._versions = defaultdict(dict)  # by account and table, then by id; oldest first
        self._reachable_from = {}
        self._matches = {}  # by table, row's text and excluded fields: a version that it equals
        self._parsed = lru_cache(maxsize=None)(json.loads)

    def note(self, account, table, since, at=None):
        """Adds a version for each object of the table that has changed since the last call."""
        if table not in self._tables:
            return
        known = self._versions[account.id, table]
        rows = {row["id"]: row for row in account.snapshot(table, at=at)}
        for object_id in known.keys() | rows.keys():
            versions = known.setdefault(object_id, [Version(FROM_THE_START, None)])
            if versions[-1].row != rows.get(object_id):
                versions.append(Version(_after(since, versions), rows.get(object_id)))
                self.last_due = max(self.last_due, since.due if since.due < NEVER else 0)

    def note_reachable(self, account, since):
        """An earlier claim says nothing of this account, which was not connected then."""
        self._reachable_from[account.id] = since if self.follows_platform else 0

    def read(self, destination, tables):
        """The text of each row, by table, then by account and id."""
        def key(text):
            return self._parsed(text)["_account_id"], self._parsed(text)["id"]

        with destination.connected():
            present = destination.tables() if tables else set()
            return {table: {key(text): text for text in destination.row_texts(table)}
                    for table in tables if table in present}

    def check(self, destination, texts, claims, excluded):
        """Fails if a table, as `read` gave it, lacks a change that its claim covers.

        A row may be ahead of the claim, but must be a version that its object really had.
        """
        for table, claim in claims.items():
            for key, versions, reachable in self._objects(table):
                text = texts.get(table, {}).get(key)
                through, listed, completed = (time if time and time >= reachable else -1
                                              for time in claim)
                first = _last_covered(versions, through, listed, completed)
                problem = first is not None and self._lag(destination, table, text, versions,
                                                          first, excluded[table])
                assert not problem, (f"{table} has {claim}, but {key[1]} of {key[0]} {problem}, "
                                     f"by a change with {versions[first].since}")

    def _objects(self, table):
        for account_id, reachable in self._reachable_from.items():
            for object_id, versions in self._versions[account_id, table].items():
                yield (account_id, object_id), versions, reachable

    def _lag(self, destination, table, text, versions, first, excluded):
        """None if the row is one of the versions from `first` on, and otherwise how it differs."""
        if text is None:
            allowed = versions[first:]
            excused = any(each.row is None for each in allowed) or _changes_lists(table, allowed)
            return None if excused else "is missing"
        seen = (table, text, *excluded)
        if self._matches.get(seen, -1) >= first:
            return None
        problem = "is extra"
        for index in reversed(range(first, len(versions))):
            if row := versions[index].row:
                names = destination.differing_fields(table, self._parsed(text), row, excluded)
                if not names:
                    self._matches[seen] = index
                    return None
                problem = f"differs in {names}"
        return problem


def _last_covered(versions, through, listed, completed):
    for index in reversed(range(len(versions))):
        since = versions[index].since
        if since.announced <= through or since.listed <= listed or since.due <= completed:
            return index
    return None


def _after(since, versions):
    """A change with no event of its own is found from the stored row, so that must be due too."""
    if since.announced < NEVER:
        return since
    return since._replace(due=max([since.due, *(each.since.due for each in versions
                                                if each.since.due < NEVER)]))


def _changes_lists(table, versions):
    """Active and inactive prices are two lists, so a load can miss one that moves between them."""
    return len(KINDS[table].passes) > 1 and len({each.row["active"] for each in versions}) > 1
