"""What the doctor prints for a provider that it knows nothing about."""

import json
from argparse import Namespace
from pathlib import Path

import pytest

from epforge.base.errors import HostError, UsageError
from epforge.build.doctor import report
from epforge.build.doctor.render import print_report
from epforge.sdk import Check, Sdk

STUB = Sdk("stub")


class Provider:
    def __init__(self, *checks, sdk=STUB):
        self.checks = checks
        self.sdk = sdk

    def diagnose(self, options):
        return list(self.checks)

    def find_sdk(self, options):
        if isinstance(self.sdk, Exception):
            raise self.sdk
        return self.sdk


@pytest.fixture
def doctor(capsys, monkeypatch):
    """Runs it with one quick host check, and gives the exit status and the output."""
    monkeypatch.setattr(report, "HOST_CHECKS", [report.check_python])

    def run(provider, as_json=False):
        found = report.examine({"acme": provider}, Namespace(require_device=False))
        status = print_report(found, as_json=as_json)
        output = capsys.readouterr().out
        return status, json.loads(output) if as_json else output

    return run


@pytest.mark.parametrize(("status", "exit_status"), [("warning", 0), ("failed", 3)])
def test_a_problem_is_shown_with_its_remedy(doctor, status, exit_status):
    provider = Provider(Check("card", status, "It is unplugged.", "Plug it in."))
    result, text = doctor(provider)
    assert result == exit_status
    assert f"acme {status} card It is unplugged. Remedy: Plug it in." in " ".join(text.split())
    result, document = doctor(provider, as_json=True)
    assert (result, document["ok"]) == (exit_status, exit_status == 0)
    assert document["providers"]["acme"]["checks"] == [
        {"name": "card", "status": status, "detail": "It is unplugged.", "remedy": "Plug it in."}
    ]


def test_json_has_the_sdk_and_nothing_of_the_environment(doctor, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "not for a bug report")
    _, document = doctor(Provider(sdk=Sdk("toolkit", Path("/opt/acme"), "2.0")), as_json=True)
    assert document["schema"] == 1
    sdk = document["providers"]["acme"]["sdk"]
    assert sdk == {"kind": "toolkit", "home": "/opt/acme", "version": "2.0"}
    assert "not for a bug report" not in json.dumps(document)


@pytest.mark.parametrize("error", [UsageError("Gone.", "Mend it."), HostError("Gone.", "Mend it.")])
@pytest.mark.parametrize("known", [(), (Check("kit", "failed", "Gone.", "Mend it."),)])
def test_what_would_stop_a_build_is_told_once_with_the_same_status(doctor, error, known):
    status, document = doctor(Provider(*known, sdk=error), as_json=True)
    assert status == error.exit_status
    acme = document["providers"]["acme"]
    assert acme["sdk"] == {"kind": None, "home": None, "version": None}
    assert [(check["detail"], check["remedy"]) for check in acme["checks"]] == [
        ("Gone.", "Mend it.")
    ]


@pytest.mark.parametrize(
    ("home", "detail", "shown"),
    [
        ("/home/li", "/home/li/a:/home/li, in /home/li.", "~/a:~, in ~."),
        ("/home/li/", "/home/lin /mnt/home/li /home/li.x", "/home/lin /mnt/home/li /home/li.x"),
        ("/", "/usr/local", "/usr/local"),
    ],
)
def test_the_home_folder_is_a_tilde(doctor, monkeypatch, home, detail, shown):
    monkeypatch.setenv("HOME", home)
    provider = Provider(Check("kit", "warning", detail, detail))
    [check] = doctor(provider, as_json=True)[1]["providers"]["acme"]["checks"]
    assert check["detail"] == check["remedy"] == shown
    assert f"Remedy: {shown}\n" in doctor(provider)[1]


def test_a_users_text_stays_text_and_whole(doctor):
    path = "/opt/[bold]昇腾[/red]/:smile:/" + "long folder/" * 20
    _, text = doctor(Provider(Check("kit", "failed", f"{path}\x1b[2J\udcff", f"Remove {path}")))
    assert f"{path}\\x1b[2J\\udcff\n" in text
    assert f"Remove {path}\n" in text
