import io
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datamodules.errors import UserError
from lesionlab.campaign.server import create_app, serve


@pytest.fixture
def client(campaign, enrol_files):
    return create_app(campaign, "token", None).test_client()


@pytest.fixture
def query(campaign):
    return next(query.query for query in campaign.queries() if query.id == "a1")


def test_everything_needs_the_token(client, query):
    for path in ("", "static/page.js", "state", f"lesion/{query}", f"lesion/{query}/0"):
        with client.get(f"/token/{path}") as response:
            assert response.status_code == 200
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        for wrong in ("", "/tokem", "/tökén"):
            assert client.get(f"{wrong}/{path}").status_code == 403
    for path in ("answer", "next/2"):
        assert client.post(f"/wrong/{path}", json={}).status_code == 403


def test_only_an_asked_lesions_images_are_served(client, query):
    assert client.get(f"/token/lesion/{query}").json == ["a1", "a2"]
    for path in (f"lesion/{query}/2", "lesion/b", "lesion/b/0", "static/../schema.sql"):
        assert client.get(f"/token/{path}").status_code == 404


def test_the_page_is_not_told_the_split(client):
    for query in client.get("/token/state").json["queries"]:
        assert set(query) == {"query", "round", "position", "answer", "serial", "who", "time"}


def test_a_sixteen_bit_tiff_is_converted_at_full_size(client, query, rows, enrol_files):
    ramp = np.tile(np.arange(256, dtype=np.uint16), (3000, 1))
    Image.fromarray(ramp * 257).save(rows.loc["a1", "path"], "TIFF")
    enrol_files()
    shown = Image.open(io.BytesIO(client.get(f"/token/lesion/{query}/0").data))
    assert shown.format == "PNG"
    np.testing.assert_array_equal(np.asarray(shown)[..., 0], ramp)


def test_a_missing_or_swapped_file_is_not_shown(client, query, rows):
    Path(rows.loc["a2", "path"]).replace(rows.loc["a1", "path"])
    for number in (0, 1):
        assert "command again" in client.get(f"/token/lesion/{query}/{number}").json["error"]


def test_bad_and_overtaken_answers_are_not_saved(client, campaign, query, say):
    good = {"query": query, "answer": "benign", "replaces": 0, "who": "tester"}
    for bad in ({"answer": "maybe"}, {"query": "b"}, {"who": " "}, {"replaces": None}):
        assert client.post("/token/answer", json=good | bad).status_code == 400
    assert [client.post("/token/answer", json=good).status_code for _ in "12"] == [200, 200]
    say("a1", "melanoma")
    for stale in (good, good | {"answer": "unsure"}):
        assert client.post("/token/answer", json=stale).status_code == 409
    assert campaign.history()["answer"].tolist() == ["benign", "melanoma"]


def outcome(client):
    while (progress := client.get("/token/state").json["next"])["state"] == "running":
        time.sleep(0.02)
    return progress


def test_the_command_runs_once_even_across_servers(client, campaign, say, tmp_path):
    script = (
        "import os, sys, time\nprint(sys.argv[1])\n"
        "for _ in range(3000): os.path.exists('go') and sys.exit(); time.sleep(0.02)"
    )
    campaign.remember_command([sys.executable, "-c", script, "$HOME; *"], tmp_path)
    assert "every open query" in client.post("/token/next/2").json["error"]
    say("a1", "benign")
    say("c", "unsure")
    restarted = create_app(campaign, "token", None).test_client()
    for server in (client, client, restarted):
        assert server.post("/token/next/2").json["next"]["state"] == "running"
    (tmp_path / "go").touch()
    assert (outcome(client)["state"], outcome(restarted)["tail"]) == ("ended", "$HOME; *")


def test_a_failed_command_shows_why(client, campaign, say, tmp_path):
    say("a1", "benign")
    say("c", "unsure")
    campaign.remember_command([str(tmp_path / "gone")], tmp_path)
    assert "Cannot start" in client.post("/token/next/2").json["error"]
    assert outcome(client)["state"] == "ready"
    campaign.remember_command([sys.executable, "-c", "exit('disk full')"], tmp_path)
    client.post("/token/next/2")
    assert outcome(client)["state"] == "failed"
    assert outcome(client)["tail"].endswith("disk full")


def test_a_busy_port_is_explained(campaign):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(UserError, match="--port 0"),
    ):
        serve(campaign.folder, host="127.0.0.1", port=taken.getsockname()[1], name=None)


def test_labelling_does_not_import_torch():
    modules = "sys, lesionlab.campaign.server, lesionlab.campaign.exchange"
    code = f"import {modules}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
