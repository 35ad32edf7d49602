import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from service import Server

ANTARES_VARIABLES = re.findall(
    r"\w+",
    """AB_DEBUG ANTARES_DRIVER_PATH BACKEND BATCH CHECK CODE_ONLY COMMIT COMPUTE_V1 CONFIG
    CPU_THREADS DEFINES DEVICE_NAME EXPECTED_TIMEOUT FORMAT PROGRESS RESULT STEP VALUE_PATH VAMAP
    VERBOSE HTTP_PORT AMDGFX DEV_ID DEVICE_ID HARDWARE_CONFIG""",
)


@pytest.fixture(scope="session", autouse=True)
def _clean_settings(tmp_path_factory):
    """The tests see none of the user's settings, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("EINFORGE_") or name in ANTARES_VARIABLES:
                patch.delenv(name)
        patch.setenv("EINFORGE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["cpu", "interpreter"])
def backend(request):
    return request.param


@pytest.fixture
def command_path():
    return Path(sys.executable).with_name("einforge")


@pytest.fixture
def command(command_path, tmp_path, monkeypatch):
    """Runs `einforge` in an empty folder, with variables given by keyword."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, before_start=None, **variables):
        done = subprocess.run(
            [command_path, *arguments],
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            errors="replace",
            preexec_fn=before_start,
            timeout=120,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def script():
    """Runs Python code in a process of its own, and returns what it printed."""

    def run(code, python=sys.executable, **variables):
        done = subprocess.run(
            [python, "-c", textwrap.dedent(code)],
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def serve(tmp_path):
    """Starts a tuning service, with flags and variables."""
    started = []

    def start(*flags, **variables):
        started.append(Server(tmp_path / f"server{len(started)}", *flags, **variables))
        return started[-1]

    yield start
    for server in started:
        server.stop()
