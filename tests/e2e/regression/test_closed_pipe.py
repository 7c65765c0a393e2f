import os
import subprocess

import pytest

from tests.support.server import COMMAND, environment


@pytest.mark.parametrize(
    "arguments",
    [["query", "SELECT * FROM range(10000)", "--json"], ["query", "SELECT 1"], ["--version"]],
    ids=["while printing", "while drawing a table", "at the last flush"],
)
def test_a_closed_pipe_ends_a_command_quietly_and_is_no_regression(loop_server, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    variables = environment(ANTUMBRA_URL=loop_server.url, PYTHONUNBUFFERED="")
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run([COMMAND, *arguments], stdout=closed, stderr=subprocess.PIPE, env=variables)
    assert (done.returncode, done.stderr) == (141, b"")
