"""Worlds that are not plain HTTP on a port."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.conftest import CONTRACT
from tests.harness.sidecar import Door


@pytest.fixture
def certificate(world, tmp_path):
    """Puts `world` behind TLS as localhost, with a certificate that it signed itself."""
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=localhost"), datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, None)
    )
    path = tmp_path / "world.pem"
    path.write_bytes(
        signed.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    world.get_request = lambda: (context.wrap_socket(world.socket.accept()[0], server_side=True), None)
    world.url = world.url.replace("http://127.0.0.1", "https://localhost")
    return path


def test_a_world_behind_tls_is_called_once_its_certificate_is_trusted(certificate, world, sidecar, serve):
    doubting, trusting = Door(sidecar, world.url), Door(serve(CONTRACT, env={"SSL_CERT_FILE": certificate}), world.url)
    doubting.start()
    trusting.start()

    refused, answered = (door.call("refund", "GET", "/orders/1") for door in (doubting, trusting))

    assert (refused.status_code, answered.status_code) == (502, 200)
    assert "certificate" in refused.json()["detail"]
    assert [row.outcome for door in (doubting, trusting) for row in door.log()] == ["failed", "committed"]
    assert world.lines == ["GET /orders/1"]
