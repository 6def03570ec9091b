"""Which database and broker URLs are accepted."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from servers import free_port, redis_server
from support import consent

from monitor.errors import BrokerError
from monitor.settings import Settings
from monitor.store.database import Database
from workers.app import Broker


@pytest.mark.parametrize("password", ["n3w@p#ss/x", "n3w@p?ss", "n3w@p/ss", "n3w@p:12/ss"])
@pytest.mark.parametrize(
    ("setting", "template"),
    [("database_url", "postgresql://monitor:{}@127.0.0.1:{}/monitor"), ("broker_url", "redis://:{}@127.0.0.1:{}/0")],
)
def test_an_unencoded_password_is_refused_without_a_lookup(cli, configure, monkeypatch, setting, template, password):
    lookups = []

    def refuse_lookup(host, *_, **__):
        lookups.append(host)
        raise OSError

    monkeypatch.setattr("socket.getaddrinfo", refuse_lookup)
    configure(**{setting: template.format(password, free_port())})
    (line,) = [line for line in cli("status", code=1).stdout.splitlines() if "percent-encoded" in line]
    assert line.startswith("PROBLEM")
    assert ("n3w" in line, "p#" in line, lookups) == (False, False, [])


def test_a_semicolon_does_not_split_the_broker_url(home):
    with pytest.raises(BrokerError, match="percent-encoded"):
        Broker(Settings(home=home, broker_url=f"redis://:n3w;pass@127.0.0.1:{free_port()}/0"))


def test_an_empty_database_beside_a_full_one_is_refused(cli, configure, postgres_url, tmp_path):
    cli("users", "add", *consent("ash"))
    cli("users", "erase", "ash", "--yes")
    for url in (postgres_url, f"sqlite:///{tmp_path}/other.db"):
        configure(database_url=url)
        assert "holds a service" in cli("status", code=1).stdout
        Database(Settings(home=tmp_path / "worker_home", database_url=url)).close()  # which creates the tables
        for arguments in (("db", "upgrade"), ("users", "add", *consent("ash"))):
            assert "holds a service" in cli(*arguments, code=1).stderr


def test_a_database_in_use_or_beside_an_empty_one_is_accepted(cli, configure, postgres_url, home):
    with closing(Database(Settings(home=home))):
        configure(database_url=postgres_url)
        cli("users", "add", *consent("elm"))
    configure(database_url="")
    cli("users", "add", *consent("ash"))
    for url, user in ((postgres_url, "elm"), (f"sqlite:///{home}/monitor.db", "ash")):
        configure(database_url=url)
        assert user in cli("users", "list").stdout


def write_certificate(path):
    """Write a self-signed certificate for 127.0.0.1, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + key_pem)
    return str(path)


def test_rediss_verifies_the_certificate_and_the_host_name(home, tmp_path):
    certificate, other_certificate = (write_certificate(tmp_path / name) for name in ("redis.pem", "other.pem"))
    with redis_server(certificate) as server:
        trusted_url = f"{server.url}?ssl_ca_certs={certificate}"
        assert Broker(Settings(home=home, broker_url=trusted_url)).work() == 0
        for url, message in (
            (server.url, "CERTIFICATE_VERIFY_FAILED"),
            (f"{server.url}?ssl_ca_certs={other_certificate}", "CERTIFICATE_VERIFY_FAILED"),
            (trusted_url.replace("127.0.0.1", "localhost"), "mismatch"),
            (f"{server.url}?ssl_cert_reqs=REQUIRED", "unknown value"),
        ):
            with pytest.raises(BrokerError, match=message):
                Broker(Settings(home=home, broker_url=url)).check()
