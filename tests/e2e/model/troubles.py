"""Refusals that come and go: missing permissions, 400s, and connected accounts that leave."""

from functools import partial

from fakes.stripe import CONNECT, EVENTS, STREAMS

from .world import CHILD_OF


class Troubles:
    def __init__(self, world, settings, random, note, accounts_leave):
        self._world, self._stripe, self._settings = world, world.stripe, settings
        self._random, self._note = random, note
        self.accounts_leave = accounts_leave
        self._lasting = []  # of what it is, and the function that ends it

    def __bool__(self):
        return bool(self._lasting)

    def begin(self, account, stream):
        """Stripe begins to refuse something that the copy of this stream may need."""
        kinds = [self._deny_stream, self._deny_events, self._refuse_events, self._refuse_stream,
                 self._refuse_objects, self._refuse_objects]
        if stream in CHILD_OF and account.ids(stream):
            kinds += [self._refuse_parent]
        if account.id in self._stripe.connected:
            kinds += [self._deny_connect, self._refuse_roster]
            kinds += [self._leave] * 2 if self.accounts_leave else []
        self._add(*self._random.choice(kinds)(account, stream))

    def send_away(self, account):
        self._add(*self._leave(account, None))

    def refuse(self, account, path):
        self._add(*self._refuse(account, path))

    def end_one(self):
        what, end = self._lasting.pop(self._random.randrange(len(self._lasting)))
        end()
        self._note(f"trouble ends: {what}")

    def end_all(self):
        while self:
            self.end_one()

    def _add(self, what, end):
        self._lasting.append((what, end))
        self._note(f"trouble begins: {what}")

    def _deny(self, permission, for_connected=False):
        key = self._settings.key
        self._stripe.withdraw(permission, key=key, for_connected=for_connected)
        return (f"the key lacks {permission}{' for connected accounts' if for_connected else ''}",
                partial(self._stripe.grant, permission, key=key))

    def _deny_stream(self, account, stream):
        return self._deny(stream, account is not self._stripe.account)

    def _deny_events(self, account, stream):
        return self._deny_stream(account, EVENTS)

    def _deny_connect(self, account, stream):
        return self._deny(CONNECT)

    def _refuse(self, account, path):
        return f"400 for {path}* of {account.id}", self._stripe.refuse(path, account=account).end

    def _refuse_events(self, account, stream):
        return self._refuse(account, "/v1/events")

    def _refuse_stream(self, account, stream):
        return self._refuse(account, STREAMS[stream].path)

    def _refuse_objects(self, account, stream):
        return self._refuse(account, STREAMS[stream].path + "/")

    def _refuse_roster(self, account, stream):
        return self._refuse(self._stripe.account, "/v1/accounts")

    def _refuse_parent(self, account, stream):
        parent = account.ids(stream)[-1]
        return f"403 for the children of {parent}", self._stripe.refuse_parent(parent).end

    def _leave(self, account, stream):
        self._world.leave(account)
        return f"{account.id} is away", partial(self._world.rejoin, account)
