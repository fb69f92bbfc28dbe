"""The real programs that tests work with: a browser, an MLflow server, and studies under way."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
import requests
from helpers import command
from mlflow import MlflowClient
from playwright.sync_api import sync_playwright


@contextmanager
def browser_page():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_page()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def mlflow_server(workdir, port=None):
    port = port or free_port()
    server = subprocess.Popen(command("ui", "--port", port), cwd=workdir, start_new_session=True)
    try:
        listening = wait_for(lambda: [c for p in family(server) for c in p.net_connections() if c.status == "LISTEN"])
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        requests.get(f"http://127.0.0.1:{port}/health", timeout=60).raise_for_status()
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def family(process):
    return [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]


def wait_for(condition):
    for _ in range(6000):
        if result := condition():
            return result
        time.sleep(0.02)
    pytest.fail("waited in vain")


def mirrored(uri):
    client = MlflowClient(uri)
    return client, client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


@contextmanager
def started(workdir, *arguments):
    """A command under way. Its `said()` is all that it has printed."""
    log = workdir / f"{time.monotonic_ns()}.log"
    with log.open("w") as file, subprocess.Popen(command(*arguments), cwd=workdir, stdout=file, stderr=file) as process:
        process.said = log.read_text
        try:
            yield process
        finally:
            process.kill()


def kill(process):
    """SIGKILL, after which none of its processes may stay."""
    children = family(process)[1:]
    process.kill()
    process.wait()
    wait_for(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def statuses(uri):
    return sorted(run.info.status for run in mirrored(uri)[1])
