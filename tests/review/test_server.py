import psutil
import pytest
from review_clips import get_corners

from tftrack.errors import InputError
from tftrack.review.routes import create_review_routes
from tftrack.review.server import ReviewServer, create_app

COLAB_HOSTS = ["m-s-1a2b.us-west1-b.c.codatalab-user-runtimes.internal", "8000-m-s-1a2b.us-west1-1.prod.colab.dev"]
MARK = {"name": None, "frame": 0, "kind": "box", "polygon": get_corners(0)}


@pytest.fixture
def client(session, monkeypatch):
    monkeypatch.delenv("COLAB_RELEASE_TAG", raising=False)
    return create_app(create_review_routes(session), "TOKEN").test_client()


def test_server_listens_on_loopback_with_new_token(session):
    with ReviewServer(create_review_routes(session)) as server, ReviewServer(create_review_routes(session)) as other:
        addresses = {each.laddr.ip for each in psutil.Process().net_connections() if each.laddr.port == server.port}
        assert addresses == {"127.0.0.1"}
        assert server.path != other.path and len(server.path) > 32
        with pytest.raises(OSError, match="in use"):
            ReviewServer(create_review_routes(session), server.port)
    with pytest.raises(InputError, match="got 70000"):
        ReviewServer(create_review_routes(session), 70000)


def test_every_route_needs_token_and_trusted_host(client, session):
    for rule in client.application.url_map.iter_rules():
        path = rule.rule.replace("<int:index>", "0").replace("<path:filename>", "main.js")
        method = "POST" if "POST" in rule.methods else "GET"
        for prefix in ("", "/TOKE", "/TOKENS", "/t\u00f6ken"):
            assert client.open(path.replace("/TOKEN", prefix), method=method, json=MARK).status_code == 403
        for host in ("other.example", "localhost.other.example", *COLAB_HOSTS):
            assert client.open(path, method=method, json=MARK, headers={"Host": host}).status_code == 400
    assert session.marks == []
    for host in ("127.0.0.1:8000", "localhost:9999"):
        assert client.get("/TOKEN/state", headers={"Host": host}).status_code == 200


def test_app_trusts_proxy_hosts_in_colab(session, monkeypatch):
    monkeypatch.setenv("COLAB_RELEASE_TAG", "release")
    client = create_app(create_review_routes(session), "TOKEN").test_client()
    for host in COLAB_HOSTS:
        assert client.get("/TOKEN/state", headers={"Host": host}).status_code == 200
        assert client.get("/state", headers={"Host": host}).status_code == 403
    assert client.get("/TOKEN/state", headers={"Host": "notcolab.dev"}).status_code == 400


def test_app_serves_no_other_file(client, video):
    for path in ("static/../server.py", "static/..%2fserver.py", f"static{video}", "clip.mp4", "exports/0"):
        assert client.get(f"/TOKEN/{path}").status_code == 404
    with client.get("/TOKEN/") as response:
        assert response.headers["Content-Security-Policy"].startswith("default-src 'self';")
        assert response.headers["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("frames?count=1000", None, "count must be an integer from 1 to 16, got '1000'"),
        ("poses?first=x", None, "first must be an integer"),
        ("marks", MARK | {"frame": -1}, "frame must be from 0 to 59, got -1"),
        ("marks", MARK | {"frame": 60}, "frame must be from 0 to 59, got 60"),
        ("marks", MARK | {"polygon": [1, "a"]}, "a box must be"),
        ("marks", [], "frame must be int, got None"),
        ("calibration", {"points": [["a"], 2], "length": "1m"}, "points must be"),
        ("export/start", {"kind": "csv"}, "nothing to export"),
    ],
)
def test_route_reports_invalid_request(client, path, body, message):
    response = client.open(f"/TOKEN/{path}", method="GET" if body is None else "POST", json=body)
    assert response.status_code == 400 and message in response.json["error"]
