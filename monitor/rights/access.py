"""Hands a participant all that is held on them."""

from typing import Any

from monitor.store import audit, personal, users
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database


def _utc(row: dict[str, Any]) -> dict[str, Any]:
    return {name.removesuffix("_at") + "_utc" if name.endswith("_at") else name: value for name, value in row.items()}


def everything(database: Database, user: str, actor: Actor) -> dict[str, Any]:
    with database.write() as connection:
        user_id = users.locked_id(connection, user)
        audit.record(connection, actor, "exported", [Subject(user_id)], "all that is held")
        held = {table: list(map(_utc, rows)) for table, rows in personal.held(connection, user_id, user).items()}
    (details,) = held.pop("users")
    handles = {account["platform"]: account["handle"] for account in held["accounts"]}
    held["posts"].sort(key=lambda post: post["created_utc"])
    for post in held["posts"]:
        post["author"] = handles.get(post["platform"])
    return {"user": details.pop("name"), **details, **held}
