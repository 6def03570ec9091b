"""Keyed hashes of deleted posts and erased accounts, which keep an old file from bringing them back."""

from collections.abc import Collection, Iterable
from datetime import date, datetime

from sqlalchemy import Connection, delete, exists, func, select

from monitor.sources.post import Post
from monitor.store import dialects
from monitor.store.fingerprints import digest_normalized
from monitor.store.tables import tombstones
from monitor.store.vault import Vault

Name = tuple[str, ...]


def of_post(platform: str, handle: str, post_id: str) -> Name:
    return ("post", platform, handle, post_id)


def of_text(platform: str, handle: str, text_digest: str, created_at: datetime) -> Name:
    """One version of a deleted post, which also matches a copy that has no platform id."""
    return ("text", platform, handle, text_digest, str(int(created_at.timestamp()) // 60))


def of_post_text(post: Post) -> Name:
    return of_text(post.platform, post.author, digest_normalized(post.text, post.platform), post.created_at)


def of_user(user: str) -> Name:
    """An erased user's name, which tables and inbox directories use in place of a handle."""
    return ("user", user.casefold())


def of_account(platform: str, handle: str) -> Name:
    return ("account", platform, handle)


def make(connection: Connection, vault: Vault, names: Collection[Name], today: date) -> None:
    if names:
        key = vault.key(connection)
        digests = sorted({key.digest(*name) for name in names})
        is_listed = dialects.among(connection, tombstones.c.digest, digests)
        connection.execute(delete(tombstones).where(is_listed, tombstones.c.made_on < today))
        dialects.insert_new(connection, tombstones, [{"digest": digest, "made_on": today} for digest in digests])


def any_exist(connection: Connection) -> bool:
    return bool(connection.scalar(select(exists().select_from(tombstones))))


def count_all(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(tombstones)) or 0


def list_digests(connection: Connection) -> set[str]:
    return set(connection.scalars(select(tombstones.c.digest)))


def find(connection: Connection, vault: Vault, names: Iterable[Name]) -> dict[Name, date]:
    if not any_exist(connection):
        return {}
    key = vault.key(connection)
    named = {key.digest(*name): name for name in names}
    rows = connection.execute(select(tombstones).where(dialects.among(connection, tombstones.c.digest, named)))
    return {named[digest]: made_on for digest, made_on in rows}
