"""The page's routes, and the guards that keep other computers and other sites out."""

import logging
import socket

from ..graph.labels import COLUMNS
from .review import Review

try:
    from flask import Flask, Response, abort, jsonify, request
    from werkzeug.exceptions import HTTPException
    from werkzeug.serving import BaseWSGIServer, make_server
except ImportError as error:
    raise ImportError("The page needs Flask: pip install 'pykeen_transa[serve]'") from error

_LOOPBACK = "127.0.0.1"
#: The methods of `Review` that the page may call, and their arguments.
_QUESTIONS = {"summary": [], "search": ["text"], "entity": ["id"], "links": ["id"], "reasons": COLUMNS, "verdicts": []}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def listen(review: Review, port: int) -> BaseWSGIServer:
    """Return a server on the loopback address. It answers once its `serve_forever` is called."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # It would log each request.
    try:
        # Werkzeug ends the process if it cannot bind a socket of its own.
        with socket.create_server((_LOOPBACK, port)) as listener:
            return make_server(_LOOPBACK, port, make_app(review), threaded=True, fd=listener.fileno())
    except OSError as error:
        raise OSError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None


def make_app(review: Review) -> Flask:
    """Return the page and its API."""
    app = Flask(__name__)
    # Another site could point its own name at this address, and would then count as the same origin.
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=2**22)

    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{request.host}"
        is_own_site = request.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")
        if not is_own_site or request.headers.get("Origin", own) != own:
            abort(403, "This page takes no requests from other sites. Enter its address yourself.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> tuple[Response, int]:
        return jsonify(error=error.description), error.code or 500

    @app.errorhandler(ValueError)
    @app.errorhandler(OSError)
    def failure(error: Exception) -> tuple[Response, int]:
        return jsonify(error=str(error)), 400 if isinstance(error, ValueError) else 500

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/api/<any({', '.join(_QUESTIONS)}):question>")
    def answer(question: str) -> Response:
        return jsonify(getattr(review, question)(*(request.args[name] for name in _QUESTIONS[question])))

    @app.get("/api/<any(discoveries, doubts):name>")
    def listed(name: str) -> Response:
        return jsonify(review.listed(name))

    @app.post("/api/verdicts")
    def judge() -> Response:
        match request.get_json():
            case {"head": str(head), "relation": str(relation), "tail": str(tail), "verdict": str(verdict)}:
                review.judge(head, relation, tail, verdict)
                return jsonify(verdict=verdict)
        raise ValueError("A verdict needs head, relation, tail and verdict, each as text.")

    return app
