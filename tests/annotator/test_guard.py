import re

import pytest
from starlette.testclient import TestClient

from hemalum.annotator import viewing, working
from hemalum.annotator.guard import MAX_REQUEST_BYTES
from tests.annotator.serving import Api, application, brush, ihc
from tests.commands import save

HERE = "http://127.0.0.1:8000"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guard")


@pytest.fixture(scope="module")
def guard(folder):
    save(folder / "unlisted.png", ihc().rgb)
    with application([save(folder / "a.png", ihc().rgb)], folder / "dataset") as guard:
        yield guard


@pytest.fixture
def api(guard):
    client = TestClient(guard, HERE)
    assert client.get("/", params={"token": guard.token}).status_code == 200
    return Api(client)


def test_every_route_needs_the_token(guard, api):
    routes = [(m, r.path) for r in viewing.router.routes + working.router.routes for m in r.methods]
    routes += [("GET", path) for path in ("/", "/static/main.js", "/docs", "/missing")]
    assert len(routes) > 20
    for method, path in routes:
        url = re.sub("{.*?}", "0", path.replace("/api/images/{image}", api.image))
        for query in ({}, {"token": ""}, {"token": "é"}, {"token": guard.token[:-1]}):
            assert TestClient(guard, HERE).request(method, url, params=query).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "elsewhere.example"},
        {"host": "127.0.0.1.elsewhere.example:8000"},
        {"origin": "http://elsewhere.example"},
        {"origin": "http://127.0.0.1:8001"},
        {"origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(guard, api, folder, headers):
    change = {"revision": api.labels()["revision"], "edit": brush("Tumor", (50, 50))}
    options = {"headers": headers, "params": {"token": guard.token}}
    assert api.client.get("/", **options).status_code == 403
    assert api.client.post(f"{api.image}/labels", json=change, **options).status_code == 403
    assert not (folder / "dataset/annotations").exists()


def test_the_cookie_serves_only_this_page_on_this_port(guard, api):
    tile = f"{api.image}/tiles/0/0/0"
    own = {"sec-fetch-site": "same-origin", "origin": HERE}
    assert api.client.get(tile, headers=own).status_code == 200
    assert api.client.get(tile, headers={"sec-fetch-site": "same-site"}).status_code == 401
    assert api.client.get(tile, headers={"host": "127.0.0.1:8001"}).status_code == 401


def test_a_tunnel_may_end_on_another_port(guard):
    client = TestClient(guard, "http://localhost:9000")
    cookie = client.get("/", params={"token": guard.token}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    assert client.get("/api/session").status_code == 200


def test_the_link_given_to_the_browser_works_once(guard):
    ticket = guard.ticket()
    first, second = TestClient(guard, HERE), TestClient(guard, HERE)
    assert first.get("/", params={"token": ticket}).status_code == 200
    assert first.get("/api/session").status_code == 200
    assert second.get("/", params={"token": ticket}).status_code == 401


def test_nothing_is_served_by_path(api, folder):
    other = str(folder / "unlisted.png")
    for url in (
        f"/api/images/{other.replace('/', '%2F')}/tiles/0/0/0",
        "/api/images/unlisted/tiles/0/0/0",
        f"/static/{other}",
        f"/?name={other}",
        "/static/..%2Fguard.py",
        f"{api.image}/results/0/outlines/0/0",
    ):
        assert api.client.get(url).status_code == 404, url


def test_large_requests_are_refused_whether_or_not_they_declare_it(api):
    body = b" " * (MAX_REQUEST_BYTES + 1)
    for content in (body, iter([body[:100], body[100:]])):
        assert api.client.post(f"{api.image}/labels", content=content).status_code == 413


def test_replies_stay_out_of_caches_referrers_and_other_pages(api):
    for url in ("/", f"{api.image}/tiles/0/0/0"):
        headers = api.client.get(url).headers
        assert headers["cache-control"] == "no-store"
        assert headers["referrer-policy"] == "no-referrer"
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]


@pytest.mark.parametrize(
    "edit",
    [
        brush("", (5, 5)),
        brush("a\nb", (5, 5)),
        brush("Tumor"),
        brush("Tumor", (1e300, 5)),
        brush("Tumor", (5, 5), radius=-1),
        {"tool": "nothing"},
    ],
)
def test_a_wrong_edit_is_refused_in_one_line(api, edit):
    response = api.send(edit)
    assert response.status_code == 422
    assert response.json()["detail"].startswith("edit")
