"""The command's own suite also runs on the wheel's. These are the ways in which Python starts it."""

import subprocess
import sys


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "bytefusion", *arguments], capture_output=True, check=False
    )


def test_the_module_is_the_command():
    done = command("-q", "--format", "csv", "-c", "SELECT entropy('ab') AS e, 'é' AS text")
    assert (done.returncode, done.stdout.decode(), done.stderr) == (0, "e,text\n1.0,é\n", b"")
    assert b"Usage: bytefusion " in command("--help").stdout


def test_failures_give_their_status_and_no_traceback():
    for arguments, status, cause in [
        (["-c", "SELECT snappy_decode('plain')"], 1, b"snappy_decode: "),
        (["-f", b"no-\xff.sql"], 1, b"no-"),
        (["--no-such-flag"], 2, b"--no-such-flag"),
    ]:
        done = command(*arguments)
        assert done.returncode == status and cause in done.stderr, done
        assert b"Traceback" not in done.stderr
