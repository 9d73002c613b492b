from pathlib import Path

import pytest

import skewless
from skewless.online.service.api.access import Access
from skewless.online.service.settings import ServiceSettings
from tests.support.cli import refusal_of
from tests.support.service import Service

READ, WRITE = "r" * 16, "w" * 16


@pytest.mark.parametrize(
    ("given", "on_loopback", "said"),
    [
        ({}, False, "not a loopback address: set SKEWLESS_READ_TOKEN"),
        ({"read_token": READ, "write_token": READ}, True, "must differ"),
        ({"read_token": ""}, False, "SKEWLESS_READ_TOKEN must be 16 or more"),
        ({"write_token": WRITE, "no_auth": True}, False, "drop one of the two"),
    ],
)
def test_unsafe_settings_are_refused(given, on_loopback, said):
    with pytest.raises(skewless.InputError, match=said):
        Access(ServiceSettings(Path("state"), **given), on_loopback)


def test_no_auth_opens_any_address_and_a_right_without_a_token_is_closed():
    assert not Access(ServiceSettings(Path("state"), no_auth=True), on_loopback=False).needs_tokens

    with pytest.raises(skewless.ServiceError, match="send the write token"):
        Access(ServiceSettings(Path("state"), read_token=READ), on_loopback=False).check("write", {})


def test_without_tokens_a_page_is_given_only_under_a_loopback_name():
    access = Access(ServiceSettings(Path("state"), host="my-laptop"), on_loopback=True)
    for host in ("127.0.0.1:8000", "LocalHost", "[::1]:80", "my-laptop:8000"):
        access.check_page({"host": host})
    for host in ("example.com:8000", "127.0.0.1.example.com", "localhost.example.com"):
        with pytest.raises(skewless.ServiceError, match="Host is not a loopback address"):
            access.check_page({"host": host})

    Access(ServiceSettings(Path("state"), no_auth=True), on_loopback=True).check_page({"host": "example.com"})


def test_the_command_refuses_every_address_at_once_without_tokens(project, tmp_path):
    assert "--no-auth" in refusal_of("serve", project, "--state", tmp_path, "--host", "0.0.0.0")


@pytest.mark.slow
def test_each_token_has_its_own_routes(project, tmp_path, lookup):
    with Service(
        project, tmp_path, "--access-log", SKEWLESS_READ_TOKEN=READ, SKEWLESS_WRITE_TOKEN=WRITE
    ) as service:

        def statuses(token):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return [
                service.post("scenes/feed/features", lookup, headers).status,
                service.post("sources/items/events", {"rows": []}, headers).status,
                *(service.get(path, headers).status for path in ("/metrics", "/openapi.json", "/healthz")),
            ]

        assert service.url.startswith("http://127.0.0.1:")
        assert statuses(None) == statuses("wrong\xe9") == [401, 401, 401, 401, 200]
        assert statuses(READ) == [200, 403, 200, 200, 200]
        assert statuses(WRITE) == [403, 200, 403, 403, 200]
        with skewless.Client(service.url, token=f"{READ}\n") as client:  # As read from a file.
            client.won(client.features("feed", *lookup.values()), [0])
        assert any(line.get("status") == 403 and "write token" in line["refusal"] for line in service.logs())
        assert READ not in service.log_text()
