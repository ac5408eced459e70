"""The manual's requests, as they are shown but for the server's address and its key."""

import ast
import json
import re
import shutil
import subprocess

import media_inputs as media
import pytest
from manual import SERVER, blocks, commands, everywhere, named
from served import KEY

REQUESTS = [(page, words) for page, words in everywhere(commands, "curl") if any(map(SERVER.match, words))]
CLIENTS = [(page, code) for page, code in everywhere(blocks, "python") if SERVER.search(code)]


def test_the_manual_shows_both_kinds():
    assert REQUESTS
    assert CLIENTS


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(("page", "words"), REQUESTS, ids=named)
def test_a_curl_example_is_answered(page, words, server, empty_store, tmp_path):
    for upload in re.findall(r"=@([\w.-]+)", " ".join(words)):
        (tmp_path / upload).write_bytes(media.saved(media.written()))
    ours = ["--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--header", f"X-Api-Key: {KEY}"]
    shown = [SERVER.sub(server.url, word).replace("$HATESIFT_API_KEY", KEY) for word in words]
    done = subprocess.run(["curl", *ours, *shown], cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout
    if any("/v1/detect" in word for word in words):
        reply = json.loads(done.stdout)
        assert all(verdict["complete"] for verdict in reply.get("verdicts", [reply]))


@pytest.mark.parametrize(("page", "code"), CLIENTS, ids=named)
def test_a_client_example_is_answered(page, code, server):
    """Each client raises when it is refused. The example's last line is its request."""
    *setup, request = ast.parse(SERVER.sub(server.url, code).replace("your key", KEY)).body
    exec(compile(ast.Module(setup, []), page, "exec"), names := {})
    assert eval(compile(ast.Expression(request.value), page, "eval"), names)
