"""The labelling page's server."""

import io
import secrets
import socket
from dataclasses import asdict
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import waitress
from flask import Flask, Response, abort, request
from PIL import Image

from datamodules.errors import UserError
from datamodules.identity import file_digest
from datamodules.images import open_image
from lesionlab.campaign.next_round import NextRound
from lesionlab.campaign.store import LONGEST_NAME, Answer, Campaign, ImageFile, Overtaken

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # Patients' images stay off the tablet's disk.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LARGEST_REQUEST = 16_384
_THUMBNAIL = (320, 320)


def serve(folder: Path, *, host: str, port: int, name: str | None) -> None:
    """Print the link to the page and serve it until interrupted. Port 0 picks a free one."""
    token = secrets.token_urlsafe(16)
    app = create_app(Campaign(folder), token, name)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error}. Check --host, or try --port 0."
        ) from error
    bound, port = listener.getsockname()[:2]
    address = ip_address(bound)
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    shown = socket.gethostname() if address.is_unspecified else shown
    print(f"Label at http://{shown}:{port}/{token}/", flush=True)
    if not address.is_loopback:
        print("Anyone on this network who has the link can label. The traffic is not encrypted.")
    print("Every answer is saved as it is given. Ctrl+C stops the server.", flush=True)
    waitress.serve(
        app, sockets=[listener], threads=8, max_request_body_size=_LARGEST_REQUEST, _quiet=True
    )


def create_app(campaign: Campaign, token: str, name: str | None) -> Flask:
    """Everything lies under /`token`/, so the page's relative addresses carry the token."""
    app = Flask(__name__, static_url_path=f"/{token}/static")
    next_round = NextRound(campaign)

    @app.before_request
    def require_token() -> Response | None:
        if secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            return None
        message = "Open the whole link that `lesionlab label` printed. It is new at each start."
        return Response(message, 403, mimetype="text/plain")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(UserError)
    def explain(error: UserError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409 if isinstance(error, Overtaken) else 400

    @app.get(f"/{token}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/state")
    def state() -> dict[str, Any]:
        # In this order, a command that has ended is never reported without the round that it made.
        progress = next_round.progress()
        shown = ("query", "round", "position", "answer", "serial", "who", "time")
        return {
            "name": name,
            "longestName": LONGEST_NAME,
            "next": asdict(progress),
            "queries": [{key: getattr(one, key) for key in shown} for one in campaign.queries()],
        }

    @app.post(f"/{token}/answer")
    def answer() -> dict[str, Any]:
        match request.get_json():
            case {"query": str(query), "answer": str(said), "replaces": int(old), "who": str(who)}:
                campaign.record([Answer(query, said, old, who)], via="page")
                (latest,) = (one for one in campaign.queries() if one.query == query)
                if latest.answer != said:  # It repeats an answer that has since been corrected.
                    raise Overtaken([latest])
                return state()
        raise UserError("An answer needs query, answer, replaces and who.")

    @app.post(f"/{token}/next/<int:round>")
    def start(round: int) -> dict[str, Any]:
        next_round.start(round)
        return state()

    @app.get(f"/{token}/lesion/<query>")
    def lesion(query: str) -> list[str]:
        return [image.id for image in campaign.images(query)] or abort(404)

    @app.get(f"/{token}/lesion/<query>/<int:number>")
    def image(query: str, number: int) -> Response:
        images = campaign.images(query)
        if number >= len(images):
            abort(404)
        return _picture(images[number], thumbnail="thumbnail" in request.args)

    return app


def _picture(image: ImageFile, *, thumbnail: bool) -> Response:
    """A plain JPEG as it is. Anything else without loss, as a PNG that every browser can show."""
    path = image.path
    try:
        # Another picture may have taken the file's name, and the answer would not be about it.
        if file_digest(path) != image.digest:
            raise UserError(f"{path} has changed.")
        with Image.open(path) as file:
            if not thumbnail and file.format == "JPEG" and file.mode == "RGB":
                return Response(path.read_bytes(), mimetype="image/jpeg")
        picture = open_image(path)
    except (OSError, UserError) as error:  # Their messages hold the path, a hint at the label.
        raise UserError(
            "This image's file is missing, unreadable or changed since the last run. Run the "
            "experiment's command again, with the images' new place if they have moved."
        ) from error
    if thumbnail:
        picture.thumbnail(_THUMBNAIL)
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1)
    return Response(png.getvalue(), mimetype="image/png")
