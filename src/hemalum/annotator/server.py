"""The application, and serving it on this machine only."""

import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse

from hemalum.annotator import reviewing, viewing, working
from hemalum.annotator.editing.image_labels import ConflictError
from hemalum.annotator.editing.project import Project
from hemalum.annotator.guard import Guard
from hemalum.annotator.tasks import Tasks
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.results import printable

HOST = "127.0.0.1"
STATIC = Path(__file__).parent / "static"
# Not `mimetypes`, which on Windows may call a script plain text.
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}


def create_app(project: Project, tasks: Tasks) -> Guard:
    app = FastAPI(openapi_url=None)
    app.state.project, app.state.tasks = project, tasks
    for routes in (viewing, working, reviewing):
        app.include_router(routes.router)
    files = {p.relative_to(STATIC).as_posix(): p for p in STATIC.rglob("*") if p.suffix in TYPES}

    @app.get("/")
    @app.get("/static/{name:path}")
    def static(name: str = "index.html") -> Response:
        if name not in files:
            raise HTTPException(404, "no such file")
        return FileResponse(files[name], media_type=TYPES[files[name].suffix])

    for kind in (HemalumError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return Guard(app)


def serve(project: Project, port: int, announce: Callable[[str], None], *, browser: bool) -> None:
    """Serve until Ctrl-C. `announce` is given the link once it works."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UsageError(f"port {port} cannot be used; choose another --port") from error
    tasks = Tasks()
    guard = create_app(project, tasks)
    address = f"http://{HOST}:{listener.getsockname()[1]}/?token="
    config = uvicorn.Config(
        guard,
        log_level="warning",
        access_log=False,  # it would hold the token
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    announce(address + guard.token)
    if browser:
        opening = threading.Thread(target=webbrowser.open, args=[address + guard.ticket()])
        opening.daemon = True
        opening.start()
    try:
        uvicorn.Server(config).run([listener])
    finally:
        tasks.cancel_all()


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, cause = 422, f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}"
    elif isinstance(error, OSError):
        status, cause = 507, f"{error.strerror or error}: {error.filename or 'the dataset'}"
    else:
        status, cause = 409 if isinstance(error, ConflictError) else 400, str(error)
    return JSONResponse({"detail": printable(cause)}, status)
