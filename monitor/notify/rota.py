"""Who is told about whose alerts, and in what order."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from monitor.errors import InputError
from monitor.store import case_loads, staff
from monitor.store.alert_search import Reach
from monitor.store.staff import Member


class Contact(NamedTuple):
    owner: Member
    member: Member  # `owner`, or their stand-in while they are away


class Rota:
    """Names are compared without regard to case, since rosters are typed."""

    def __init__(self, members: Iterable[Member], now: datetime) -> None:
        self.members, self.now = {member.id: member for member in members}, now
        self.names = {member.name.casefold(): member for member in self.members.values()}
        self._routes: dict[str | None, Sequence[Contact]] = {}

    def named(self, name: str | None) -> Member | None:
        return self.names.get((name or "").casefold())

    def require(self, name: str) -> Member:
        if not (member := self.named(name)):
            raise InputError(f"No staff member is called {name!r}. See `monitor staff list`.")
        return member

    def is_away(self, member: Member) -> bool:
        return bool(member.away_until and member.away_until > self.now)

    def standing_in(self, member: Member) -> Member | None:
        """The member, or whoever covers for them; None if all of those are away."""
        found: Member | None = member
        for _ in self.members:
            if not found or not self.is_away(found):
                return found
            found = self.members.get(found.cover_id or 0)
        return None

    def _list_present(self, owners: Iterable[Member | None]) -> list[Contact]:
        return [Contact(owner, member) for owner in owners if owner and (member := self.standing_in(owner))]

    def _list_on_call(self) -> list[Contact]:
        """If all of them are away with no cover, it is still better to wake them than nobody."""
        owners = [member for member in self.members.values() if member.on_call]
        present = self._list_present(owners)
        return _filter_reachable(present) or _filter_reachable(Contact(owner, owner) for owner in owners) or present

    def on_call(self) -> list[Member]:
        return _list_members(self._list_on_call())

    def get_route(self, case_worker: str | None) -> Sequence[Contact]:
        """Return the case worker, their backup, and then each on-call contact, with no member twice."""
        if case_worker not in self._routes:
            own = self.named(case_worker)
            contacts = self._list_present([own, own and self.members.get(own.backup_id or 0)]) + self._list_on_call()
            unique: dict[int, Contact] = {}
            for contact in _filter_reachable(contacts) or contacts:
                unique.setdefault(contact.member.id, contact)
            self._routes[case_worker] = tuple(unique.values())
        return self._routes[case_worker]

    def chain(self, case_worker: str | None) -> list[Member]:
        return [contact.member for contact in self.get_route(case_worker)]

    def operators(self) -> list[Member]:
        present = self._list_present(member for member in self.members.values() if member.operator)
        return _list_members(_filter_reachable(present) or _filter_reachable(self._list_on_call())[:1])

    def get_operator_chain(self) -> list[Member]:
        """Return the members with a channel, in the order in which they are told of a failed check."""
        others = _filter_reachable(self._list_on_call() + self._list_present(self.members.values()))
        return list(dict.fromkeys(self.operators() + _list_members(others)))

    def has_nobody_to_tell(self) -> bool:
        return not _filter_reachable(self._list_on_call())

    def looks_after(self, member: Member, case_worker: str | None) -> bool:
        own = self.named(case_worker)
        return own is not None and member in (own, self.standing_in(own))


def _filter_reachable(contacts: Iterable[Contact]) -> list[Contact]:
    return [contact for contact in contacts if contact.member.channels]


def _list_members(contacts: Iterable[Contact]) -> list[Member]:
    return list(dict.fromkeys(contact.member for contact in contacts))


def load(connection: Connection, now: datetime) -> Rota:
    return Rota(staff.members(connection), now)


def spellings(connection: Connection, name: str) -> list[str]:
    """The ways in which users' records spell a case worker's name."""
    return [label for label in {name, *case_loads.case_workers(connection)} if label.casefold() == name.casefold()]


def known_spellings(connection: Connection, name: str, now: datetime) -> list[str]:
    found = spellings(connection, name)
    if not load(connection, now).named(name) and not set(found) & set(case_loads.case_workers(connection)):
        raise InputError(f"No case worker is called {name!r}. See `monitor staff list`.")
    return found


def reach(connection: Connection, rota: Rota, member: Member) -> Reach:
    labels = {*case_loads.case_workers(connection), *(one.name for one in rota.members.values())}
    return Reach(member.id, [label for label in labels if rota.looks_after(member, label)])
