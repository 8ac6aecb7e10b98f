"""The one way that files are written."""

import errno
import itertools
import os
from pathlib import Path

import pytest

from opmatrix.records.errors import BadInput
from opmatrix.writing.destination import CannotWrite, Destination
from opmatrix.writing.ledger import LEDGER
from support.files import contents


def write(folder, files, force=False, remove=(), tidy=()):
    with Destination(folder, force).writing() as batch:
        batch.remove(*remove)
        batch.tidy(*tidy)
        for name, text in files.items():
            batch.path(name).write_text(text)


def test_its_own_files_are_replaced_even_after_their_folder_has_moved(tmp_path):
    write(tmp_path / "here", {"a": "1", "deep/b": "1"})
    folder = (tmp_path / "here").rename(tmp_path / "there")
    (folder / "a").chmod(0o600)
    write(folder, {"a": "2"}, remove=["deep"])
    assert sorted(os.listdir(folder)) == [LEDGER, "a"]
    assert ((folder / "a").read_text(), (folder / "a").stat().st_mode & 0o777) == ("2", 0o600)


@pytest.mark.parametrize(("name", "why"), [("a", "was changed"), ("mine", "no record")])
@pytest.mark.parametrize("is_removed", [False, True])
def test_the_users_file_goes_only_by_force(tmp_path, name, why, is_removed):
    write(tmp_path, {"a": "1", "b": "1"})
    (tmp_path / name).write_text("7")
    before, files = contents(tmp_path), {"b": "2"} | ({} if is_removed else {name: "2"})
    with pytest.raises(BadInput, match=f"{name}, which .*{why}.*--force"):
        write(tmp_path, files, remove=[name] * is_removed)
    assert contents(tmp_path) == before
    write(tmp_path, files, force=True, remove=[name] * is_removed)
    assert contents(tmp_path).get(name) == (None if is_removed else b"2")


def test_tidying_spares_the_users_files_even_by_force(tmp_path):
    write(tmp_path, {"data/ours": "1", "data/edited": "1"})
    (tmp_path / "data/edited").write_text("7")
    write(tmp_path, {}, force=True, tidy=["data"])
    assert os.listdir(tmp_path / "data") == ["edited"]


def test_a_link_is_never_written_through_and_a_folder_never_replaced(tmp_path):
    write(tmp_path, {"a": "1"})
    (tmp_path / "a").rename(tmp_path / "target")
    (tmp_path / "a").symlink_to("target")
    (tmp_path / "folder").mkdir()
    for files, force in (({"a": "2"}, False), ({"folder": "2"}, True)):
        with pytest.raises(BadInput):
            write(tmp_path, files, force)
    write(tmp_path, {"a": "2"}, force=True)
    assert (tmp_path / "target").read_text() == "1"


def test_a_file_that_is_empty_or_the_same_is_no_loss(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "same").write_text("1")
    write(tmp_path, {"empty": "1", "same": "1"})
    assert (tmp_path / "empty").read_text() == "1"


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failure_at_any_step_changes_nothing(tmp_path, monkeypatch, error):
    write(tmp_path, {"a": "1", "b": "1", "old/c": "1"})
    before, usual = contents(tmp_path), Path.replace
    for failing in range(3):

        def replace(path, target, calls=itertools.count(), failing=failing):  # noqa: B008
            if next(calls) == failing:
                raise error
            return usual(path, target)

        monkeypatch.setattr(Path, "replace", replace)
        with pytest.raises((CannotWrite, KeyboardInterrupt)):
            write(tmp_path, {"a": "2", "b": "2", "new/d": "2"}, remove=["old"])
        assert contents(tmp_path) == before
        assert sorted(os.listdir(tmp_path)) == [LEDGER, "a", "b", "old"]


def test_a_damaged_ledger_costs_only_its_damaged_lines_and_stays_small(tmp_path):
    write(tmp_path, {"a": "1"})
    with (tmp_path / LEDGER).open("ab") as ledger:
        ledger.write(
            b"\n[]\n\xff" + b'\n{"format": 1, "name": "gone", "sha256": "0"}' * 600 + b"\n{"
        )
    for text in "23":
        write(tmp_path, {"a": text})
    assert (tmp_path / LEDGER).stat().st_size < 500
