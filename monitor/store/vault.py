"""The key that is kept outside the database: it encrypts secrets, and keys the hashes of what was erased."""

import base64
import hmac
import json
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from monitor.errors import SecretKeyError
from monitor.settings import Settings
from monitor.store import dialects, marks, tables

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

FILE, PENDING_FILE = "secret.key", "secret.key.new"
FINGERPRINT, RETIRED_HASH_KEYS = "key", "retired_hash_keys"  # names of marks
MIN_KEY_LENGTH = 32


def compute_hash(text: str, hash_key: bytes) -> str:
    return blake2b(text.encode(), key=hash_key, digest_size=16).hexdigest()


class Key:
    """`retired_hash_keys` belong to earlier keys, oldest first. A rotation hashes each stored digest once more."""

    def __init__(self, secret: str, retired_hash_keys: Sequence[bytes] = ()) -> None:
        self.secret = secret
        self.hash_keys = [*retired_hash_keys, self.derive("hashing")]
        self.fingerprint = compute_hash(FINGERPRINT, self.hash_keys[-1])

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret.encode(), purpose.encode(), "sha256")

    def digest(self, *parts: str) -> str:
        digest = "\n".join(parts)
        for hash_key in self.hash_keys:
            digest = compute_hash(digest, hash_key)
        return digest

    def _cipher(self) -> Fernet:
        from cryptography.fernet import Fernet

        return Fernet(base64.urlsafe_b64encode(self.derive("encryption")))

    def seal(self, text: str) -> str:
        return self._cipher().encrypt(text.encode()).decode()

    def unseal(self, sealed: str) -> str:
        return self._cipher().decrypt(sealed).decode()


@contextmanager
def _translate_file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SecretKeyError(f"Cannot use the key {path}: {error.strerror}. Check its permissions.") from None


def _read_secret(path: Path) -> str | None:
    """Return None if `path` does not exist. The NUL bytes that a crash can leave count as no content."""
    with _translate_file_errors(path), suppress(FileNotFoundError):
        return path.read_text(encoding="utf-8", errors="ignore").replace("\0", "").strip()
    return None


def _sync_directory(directory: Path) -> None:
    with suppress(PermissionError):  # Windows cannot open a directory
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _create_secret(path: Path) -> str:
    """Write a random secret to `path` unless the file exists, and return the file's secret."""
    with _translate_file_errors(path):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                os.fsync(draft.fileno())
                os.link(draft.name, path)
            _sync_directory(path.parent)
    return _read_secret(path) or ""


class Vault:
    """The database stores its key's fingerprint. Another key would let erased people back in, so it is refused."""

    def __init__(self, settings: Settings) -> None:
        self.configured_secret = settings.secret_key.get_secret_value() if settings.secret_key else None
        self.path, self.pending_path = settings.home / FILE, settings.home / PENDING_FILE
        self.cached_secret: str | None = None

    def key(self, connection: Connection) -> Key:
        """The first call on a database has to be in a transaction that writes."""
        dialects.lock_key(connection, shared=True)
        if not marks.get(connection, FINGERPRINT):
            secret = self._validate_length(self.configured_secret or _create_secret(self.path))
            dialects.insert_new(connection, tables.marks, [{"name": FINGERPRINT, "value": Key(secret).fingerprint}])
        key = self.find_key(connection)
        self._validate_length(key.secret)
        return key

    def find_key(self, connection: Connection) -> Key:
        """Return the key that matches the database's fingerprint, whatever its length."""
        fingerprint = marks.get(connection, FINGERPRINT)
        secret = next((one for one in self._read_secrets() if Key(one).fingerprint == fingerprint), None)
        if secret is None:
            self._validate_length(self.configured_secret or _read_secret(self.path))
            raise SecretKeyError(
                f"This database was used with another key, or its key is missing. Put it in {self.path} or "
                "MONITOR_SECRET_KEY. If it is lost, run `monitor db forget-key`."
            )
        retired = marks.get(connection, RETIRED_HASH_KEYS)
        return Key(secret, list(map(bytes.fromhex, json.loads(Key(secret).unseal(retired)))) if retired else ())

    def _read_secrets(self) -> Iterator[str]:
        """The pending file holds the key between a rotation's commit and its rename, so it is read first."""
        if self.cached_secret:
            yield self.cached_secret
        if pending_secret := _read_secret(self.pending_path):
            yield pending_secret
        yield self.configured_secret or _read_secret(self.path) or ""

    def _validate_length[Secret: str | None](self, secret: Secret) -> Secret:
        if secret is not None and len(secret) < MIN_KEY_LENGTH:
            raise SecretKeyError(
                f"The key {self.path} is too short: it has {len(secret)} characters and needs {MIN_KEY_LENGTH}. "
                "Restore it from a backup. If it is lost, run `monitor db forget-key`."
            )
        return secret

    def check_key(self, connection: Connection) -> None:
        """Raise SecretKeyError if the key is unusable. A key that was never needed may be absent."""
        if marks.get(connection, FINGERPRINT):
            self.key(connection)
        else:
            self._validate_length(self.configured_secret or _read_secret(self.path))

    def cache_key(self, connection: Connection) -> None:
        """Keep the key in memory, so that this process goes on delivering alerts if the file is lost."""
        if marks.get(connection, FINGERPRINT):
            self.cached_secret = self.key(connection).secret

    def create_pending_secret(self, current_secret: str) -> str:
        """Return a new secret that is safe on disk. `current_secret` is still pending after an interrupted rotation."""
        if _read_secret(self.pending_path) == current_secret:
            if self.configured_secret and self.configured_secret != current_secret:
                raise SecretKeyError(f"The last rotation is unfinished. Set secret_key to {self.pending_path}'s text.")
            self.promote_pending_secret()
        with _translate_file_errors(self.pending_path):
            self.pending_path.unlink(missing_ok=True)
        return _create_secret(self.pending_path)

    def promote_pending_secret(self) -> Path:
        """Return the file that holds the new key. The setting `secret_key` is for the operator to change."""
        if self.configured_secret:
            return self.pending_path
        with _translate_file_errors(self.path):
            return self.pending_path.replace(self.path)

    def delete_short_secret(self) -> None:
        if not self.configured_secret and len(_read_secret(self.path) or "") < MIN_KEY_LENGTH:
            with _translate_file_errors(self.path):
                self.path.unlink(missing_ok=True)
