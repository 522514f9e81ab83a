import hashlib
import io
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from datamodules.errors import UserError
from datamodules.sources import domains, isic2017
from datamodules.sources import download as downloads
from datamodules.sources.catalogue import CATALOGUE
from datamodules.sources.download import download

TRUTH = "ISIC-2017_Test_v2_Part3_GroundTruth.csv"
IMAGES = "ISIC-2017_Test_v2_Data.zip"


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, server = self.path[1:], self.server
        server.asked.append(name)
        if name not in server.files:
            self.send_error(404)
            return
        body = server.files[name]
        self.send_response(200)
        if (length := server.lengths.get(name, len(body))) is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A tiny ISIC 2017 on loopback, which also stands in for every set's default address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.asked, server.lengths, server.files = [], {}, {}
        for name, public in CATALOGUE.items():
            monkeypatch.setitem(CATALOGUE, name, replace(public, url=server.url))
        for split in ("Training", "Validation", "Test_v2"):
            stem = f"ISIC-2017_{split}"
            truth = f"image_id,melanoma,seborrheic_keratosis\n{split},1.0,0.0\n"
            masks = {f"{stem}_Part1_GroundTruth/{split}_segmentation.png": "mask"}
            server.files |= {
                f"{stem}_Part3_GroundTruth.csv": truth.encode(),
                f"{stem}_Part1_GroundTruth.zip": zipped(masks),
                f"{stem}_Data.zip": zipped({f"{stem}_Data/{split}.jpg": "pixels"}),
            }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_an_absent_set_is_downloaded_in_its_official_layout(server, tmp_path, capsys):
    root = tmp_path / "any name"
    rows = isic2017.read(
        required=["isic2017"], optional=[], root=str(root), url=server.url, download=True
    ).rows
    assert rows["path"][0] == f"{root}/ISIC-2017_Test_v2_Data/Test_v2.jpg"
    assert (rows["mask"] != "").sum() == 3
    assert not list(tmp_path.rglob("*.zip"))
    shown = capsys.readouterr().err
    assert all(text in shown for text in ["12.9 GB", "CC0", "Codella", "100%"])


FAULTS = {
    "connection cut": lambda s: s.lengths.update({IMAGES: 10_000}),
    "short table": lambda s: s.lengths.update({TRUTH: 10_000}),
    "table of unknown length": lambda s: s.lengths.update({TRUTH: None}),
    "login page": lambda s: s.files.update({TRUTH: b"<html>Sign in</html>"}),
    "not found": lambda s: s.files.pop(IMAGES),
    "half a zip": lambda s: s.files.update({IMAGES: s.files[IMAGES][:100]}),
    "changed byte": lambda s: s.files.update({IMAGES: s.files[IMAGES].replace(b"pix", b"pox")}),
    "empty zip": lambda s: s.files.update({IMAGES: zipped({})}),
    "member outside": lambda s: s.files.update({IMAGES: zipped({"../../../out.jpg": ""})}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_download_never_passes_and_a_retry_fetches_only_the_rest(server, tmp_path, fault):
    whole = dict(server.files)
    FAULTS[fault](server)
    with pytest.raises(UserError, match="Could not download ISIC 2017"):
        download("isic2017", tmp_path, server.url)
    assert not (tmp_path / "isic2017").exists()
    assert not list(tmp_path.rglob("out.jpg"))
    server.files, server.lengths, server.asked = whole, {}, []
    folder = download("isic2017", tmp_path, server.url)
    assert [file.read_text() for file in folder.rglob("*.jpg")] == ["pixels"] * 3
    assert all("Test_v2" in name for name in server.asked)


def test_what_a_killed_job_half_unpacked_is_not_used(server, tmp_path):
    leftover = tmp_path / ".isic2017.download/scratch/ISIC-2017_Training_Data"
    leftover.mkdir(parents=True)
    (leftover / "Training.jpg").write_text("pi")
    folder = download("isic2017", tmp_path, server.url)
    assert (folder / "ISIC-2017_Training_Data/Training.jpg").read_text() == "pixels"


@pytest.mark.parametrize("limit", ["MOST_MEMBERS", "MOST_UNPACKED_BYTES"])
def test_a_zip_past_the_limits_is_refused(server, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(downloads, limit, 0)
    with pytest.raises(UserError, match="The limits are"):
        download("isic2017", tmp_path, server.url)


def test_checksums_decide_and_only_required_domains_are_downloaded(server, tmp_path, monkeypatch):
    table = b"lesion_id,image_id,dx,age,sex,localization\nL,A,mel,50,male,back\n"
    bodies = [table, zipped({"A.jpg": "pixels"}), zipped({"B.jpg": "pixels"})]
    ham = CATALOGUE["ham10000"]
    served = dict(zip(ham.parts, bodies, strict=True))
    server.files = {part.address: body for part, body in served.items()}
    arguments = {
        "required": ["H"],
        "optional": ["B"],
        "root": str(tmp_path),
        "domains": {"H": {"set": "ham10000"}, "B": {"set": "isic2019"}},
        "download": True,
        "urls": {"ham10000": server.url},
    }
    with pytest.raises(UserError, match="MD5"):
        domains.read(**arguments)
    parts = [replace(part, md5=hashlib.md5(body).hexdigest()) for part, body in served.items()]
    monkeypatch.setitem(CATALOGUE, "ham10000", replace(ham, parts=parts))
    paths = domains.read(**arguments).rows["path"]
    assert list(paths) == [f"{tmp_path}/ham10000/HAM10000_images_part_1/A.jpg"]
    assert set(server.asked) == set(server.files)


def test_two_jobs_download_once(server, tmp_path):
    with ThreadPoolExecutor() as pool:
        folders = set(pool.map(lambda _: download("isic2017", tmp_path, server.url), range(2)))
    assert folders == {tmp_path / "isic2017"}
    assert sorted(server.asked) == sorted(server.files)


def test_a_users_partial_copy_is_not_written_to(server, tmp_path):
    (tmp_path / "isic2017").mkdir()
    (tmp_path / "isic2017/mine.jpg").touch()
    download("isic2017", tmp_path, server.url)
    assert [path.name for path in tmp_path.rglob("*")] == ["isic2017", "mine.jpg"]
    assert server.asked == []


def test_a_link_to_an_empty_folder_is_filled(server, tmp_path):
    (tmp_path / "big disk").mkdir()
    (tmp_path / "isic2017").symlink_to(tmp_path / "big disk")
    download("isic2017", tmp_path, server.url)
    assert (tmp_path / "big disk" / TRUTH).exists()


def test_too_little_disk_is_refused_before_any_request(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=15 * 10**9))
    with pytest.raises(UserError, match=r"needs 19.1 GB of free disk, and there is 15.0 GB"):
        download("isic2017", tmp_path)
    assert server.asked == []


def test_offline_the_error_gives_the_other_ways(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=r"refused\.\n.*data.root=FOLDER.*data=synthetic"):
        download("isic2017", tmp_path, server.url)


def test_a_mistyped_set_gets_the_nearest(server, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'ham10000'"):
        download("HAM1000", tmp_path)


def test_the_real_ham_metadata_has_the_catalogues_checksum(real_data):
    part = CATALOGUE["ham10000"].parts[0]
    assert hashlib.md5((real_data / "ham10000" / part.name).read_bytes()).hexdigest() == part.md5
