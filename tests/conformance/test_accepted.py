"""The record of accepted counts."""

import pytest

from epforge.base.errors import CheckError, UsageError
from epforge.conformance.accepted import check_accepted, record_accepted


@pytest.fixture
def record(tmp_path):
    path = tmp_path / "conformance.json"
    record_accepted(path, "big", "Add", {"Add": 30})
    record_accepted(path, "big", "others", {"Celu": 2, "Det": 0})
    record_accepted(path, "small", "Add", {"Add": 20})
    return path


@pytest.mark.parametrize(("chip", "floor"), [("big", 30), ("small", 20), ("unrecorded", 20)])
def test_a_drop_fails_and_a_rise_does_not(record, chip, floor):
    check_accepted(record, chip, "Add", {"Add": floor})
    check_accepted(record, chip, "Add", {"Add": floor + 1})
    with pytest.raises(CheckError, match=f"Add from {floor} to {floor - 1}"):
        check_accepted(record, chip, "Add", {"Add": floor - 1})


def test_a_gain_on_one_operator_does_not_hide_the_loss_of_another(record):
    with pytest.raises(CheckError, match="Celu from 2 to 0"):
        check_accepted(record, "big", "others", {"Det": 9})


def test_recording_replaces_only_one_group_on_one_chip(record):
    record_accepted(record, "big", "others", {})
    check_accepted(record, "big", "others", {})
    for chip in ("big", "small"):
        with pytest.raises(CheckError):
            check_accepted(record, chip, "Add", {})


def test_a_missing_record_fails_and_says_how_to_make_it(tmp_path):
    with pytest.raises(CheckError) as caught:
        check_accepted(tmp_path / "conformance.json", "big", "Add", {"Add": 1})
    assert "conformance --record" in caught.value.hint


@pytest.mark.parametrize("text", ["", "<<<<<<< HEAD", "[]", '{"schema": 2, "accepted": {}}'])
def test_a_damaged_record_is_named(record, text):
    record.write_text(text)
    with pytest.raises(UsageError, match=r"conformance\.json"):
        check_accepted(record, "big", "Add", {"Add": 30})
