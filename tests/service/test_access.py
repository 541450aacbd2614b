import socket
import stat

import httpx
import pytest

from tests.service.harness import problem, sqlite_only


def status_before_the_body(service, path, headers):
    """Announce a huge body and send none of it."""
    with socket.create_connection(("127.0.0.1", service.base_url.port)) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {10**12}\r\n{headers}\r\n".encode())
        return int(connection.recv(100).split()[1])


def test_every_v1_route_needs_the_key(service):
    paths = service.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if not path.startswith(("/health", "/signin"))]
    assert len(routes) > 15
    for method, path in routes:
        reply = service.request(method, path.format(id="x", name="x"), headers={"Authorization": "Bearer wrong"})
        assert "latentia key" in problem(reply, 401)["detail"]
        assert reply.headers["www-authenticate"] == "Bearer"
        assert paths[path][method]["security"] == [{"HTTPBearer": []}]


@pytest.mark.parametrize("header", [b"", b"Bearer", b"Basic abc", "Bearer clé".encode()])
def test_a_malformed_key_is_refused(service, header):
    problem(service.get("/v1/models", headers={b"Authorization": header}), 401)


@pytest.mark.parametrize("path", ["/health/live", "/health/ready"])
def test_health_needs_no_key(service, path):
    assert httpx.get(service.base_url.join(path), trust_env=False).status_code == 200


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/fit"])
def test_the_key_and_the_size_are_checked_before_a_body_is_read(service, path):
    assert status_before_the_body(service, path, "") == 401
    assert status_before_the_body(service, path, f"Authorization: {service.headers['Authorization']}\r\n") == 413


@pytest.mark.usefixtures("nothing_stored")
@pytest.mark.parametrize(("path", "setting"), [("/v1/datasets", "MAX_UPLOAD_BYTES"), ("/v1/fit", "MAX_JSON_BYTES")])
def test_a_body_of_unannounced_length_is_bounded_too(service, path, setting):
    chunks = (b"1\n" * 50_000 for _ in range(21))
    assert setting in problem(service.post(path, content=chunks), 413)["detail"]


@sqlite_only
def test_the_data_folder_is_its_owners_alone(service):
    folder = service.settings.data
    for path in (folder, folder / "api-key", folder / "latentia.db"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
