"""An annotator on the tests' own files: in this process, or as the command."""

import shlex
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.testclient import TestClient

from hemalum.annotator.editing.project import Project
from hemalum.annotator.server import create_app
from hemalum.annotator.tasks import Tasks
from hemalum.cohort.inputs import gather_inputs
from hemalum.io.dataset_writer import hold_dataset
from tests import commands

RED = [255, 0, 0]


def ihc():
    return commands.ihc(size=768, seed=1)


def he():
    return commands.he(size=512, seed=1)


def brush(name, *path, radius=10):
    return {"tool": "brush", "name": name, "color": RED, "path": path, "radius": radius}


def dot(name, at):
    return {"tool": "point", "name": name, "color": RED, "at": at, "radius": 5}


@contextmanager
def application(inputs, dataset, *, mpp=0.5, results=()):
    with hold_dataset(dataset) as writer:
        project = Project(gather_inputs(inputs, mpp=mpp), writer, results=results, workers=1)
        yield create_app(project, Tasks())


class Api:
    """The routes of one image, as the page calls them."""

    def __init__(self, client, index=0, edits="labels"):
        self.client, self.edits = client, edits
        self.image = f"/api/images/{client.get('/api/session').json()['images'][index]['id']}"
        self.revision = None

    def get(self, route):
        return self.client.get(f"{self.image}/{route}")

    def labels(self):
        reply = self.get(self.edits).raise_for_status().json()
        self.revision = reply["revision"]
        return reply

    def send(self, edit):
        change = {"revision": self.revision or self.labels()["revision"], "edit": edit}
        response = self.client.post(f"{self.image}/{self.edits}", json=change)
        self.revision = response.json().get("revision", self.revision)
        return response

    def edit(self, *edits):
        return [self.send(edit).raise_for_status().json() for edit in edits][-1]

    def work(self, route, body):
        url = route if route.startswith("/") else f"{self.image}/{route}"
        task = self.client.post(url, json=body).raise_for_status().json()["task"]
        while (reply := self.client.get(f"/api/tasks/{task}").json())["state"] == "running":
            pass
        assert reply["state"] == "done", reply
        return reply["result"]


@contextmanager
def api_of(inputs, dataset, **options):
    """With no socket at all."""
    with application(inputs, dataset, **options) as guard:
        client = TestClient(guard, "http://127.0.0.1:8000")
        client.get("/", params={"token": guard.token})
        yield Api(client)


@contextmanager
def serving(inputs, dataset, *, port=0, **options):
    """Yield the link of a server on a thread."""
    with (
        application(inputs, dataset, **options) as guard,
        socket.create_server(("127.0.0.1", port)) as listener,
    ):
        server = uvicorn.Server(uvicorn.Config(guard, log_level="error", lifespan="off"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={guard.token}"
        thread.start()
        try:
            yield link
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def command(*arguments):
    """Yield the link that `hemalum annotate` prints, and kill it with no warning afterwards."""
    line = [sys.executable, "-m", "hemalum", "annotate", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().rstrip("\n")
        finally:
            process.kill()


def run(*arguments):
    """Another command, in this process."""
    from typer.testing import CliRunner

    from hemalum.cli.app import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def pasted(line):
    """Run a command as the page shows it. Returns its input's row of the summary."""
    program, *words = shlex.split(line)
    assert program == "hemalum"
    run(*words)
    return commands.summary(Path(words[-1]))[Path(words[1]).stem]
