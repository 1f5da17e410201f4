import csv
import subprocess
import sys

import pytest

from afpose_core.errors import OutputError
from afpose_core.files.documents import read_yaml
from afpose_core.files.inputs import guarding_inputs
from afpose_core.files.outputs import check_output, resumable_work, staged_output
from afpose_core.files.tables import markdown_table, write_csv


def fail_while_writing(path):
    with staged_output(path, overwrite=True) as staged:
        staged.write_text("half")
        raise KeyboardInterrupt


def test_a_failure_leaves_the_old_output_and_nothing_else(tmp_path):
    (path := tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_while_writing(path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_nothing_is_replaced_unasked_and_no_input_ever(tmp_path, monkeypatch):
    (source := tmp_path / "data" / "frame").parent.mkdir()
    source.touch()
    with pytest.raises(OutputError, match="--overwrite"):
        check_output(source, overwrite=False)
    for target, given in ((source, source), (source.parent, source), (source, source.parent)):
        with pytest.raises(OutputError, match="input"):
            check_output(target, overwrite=True, inputs=[given])
    monkeypatch.chdir(source.parent)
    with pytest.raises(OutputError, match="working folder"):
        check_output(tmp_path, overwrite=True)


def interrupted(out, job, **options):
    """Start a job, leave a file behind, and return what was there before."""
    found = None
    try:
        with resumable_work(out, job, **{"overwrite": False, **options}) as folder:
            found = (folder / "progress").exists()
            (folder / "progress").touch()
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        return found


def test_unfinished_work_is_resumed_only_by_the_same_job(tmp_path):
    out = tmp_path / "model"
    assert interrupted(out, {"seed": 1}) is False
    assert interrupted(out, {"seed": 1}) is True
    with pytest.raises(OutputError, match="differs in: seed"):
        interrupted(out, {"seed": 2})
    assert interrupted(out, {"seed": 2}, overwrite=True) is False


def test_overwrite_keeps_the_same_jobs_work_unless_it_restarts(tmp_path):
    interrupted(out := tmp_path / "model", {"seed": 1})
    assert interrupted(out, {"seed": 1}, overwrite=True) is True
    assert interrupted(out, {"seed": 1}, overwrite=True, restart=True) is False


def test_a_users_own_partial_folder_is_left_alone(tmp_path):
    (folder := tmp_path / "model.partial").mkdir()
    (folder / "job.json").write_text('{"mine": 1}')
    with pytest.raises(OutputError, match="not afpose's"):
        interrupted(tmp_path / "model", {}, overwrite=True)
    assert [one.read_text() for one in folder.iterdir()] == ['{"mine": 1}']


def test_a_users_files_in_the_work_folder_outlive_the_work(tmp_path):
    out, options = tmp_path / "model", {"overwrite": True, "writes": ["progress", "logs/*.log"]}
    interrupted(out, {"seed": 1}, **options)
    (logs := tmp_path / "model.partial" / "logs").mkdir()
    for path in (logs / "run.log", logs / "plot.png", logs.parent / "notes.txt"):
        path.touch()
    assert interrupted(out, {"seed": 2}, **options) is False
    with resumable_work(out, {"seed": 2}, **options):
        pass
    assert {one.name for one in logs.parent.rglob("*")} == {"logs", "plot.png", "notes.txt"}


def write(path, text="new", *, overwrite=True, meanwhile=lambda: None):
    with staged_output(path, overwrite=overwrite) as staged:
        staged.mkdir()
        (staged / "result").write_text(text)
        meanwhile()


@pytest.mark.parametrize("name", ["out/a.yaml", "to_file", "out/to_other/a.yaml", "to_link"])
def test_a_file_that_was_read_is_never_replaced(tmp_path, name):
    for folder in ("out", "other"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.yaml").write_text("a: 1")
    (tmp_path / "to_file").symlink_to("out/a.yaml")
    (tmp_path / "out" / "to_other").symlink_to("../other")
    (tmp_path / "to_link").symlink_to("out/to_other/a.yaml")
    with guarding_inputs(), pytest.raises(OutputError, match=f"the input .*{name}"):
        write(tmp_path / "out", meanwhile=lambda: read_yaml(tmp_path / name))
    assert read_yaml(tmp_path / name) == {"a": 1}


def test_what_appears_during_the_work_is_not_replaced_unasked(tmp_path):
    with pytest.raises(OutputError, match="exists"):
        write(tmp_path / "out", overwrite=False, meanwhile=lambda: write(tmp_path / "out", "mine"))
    assert (tmp_path / "out" / "result").read_text() == "mine"


KILLED_WRITER = """
import os, pathlib, sys
from afpose_core.files.outputs import staged_output
left, rename = int(sys.argv[2]), pathlib.Path.rename

def dying(*paths):
    global left
    if (left := left - 1) < 0:
        os._exit(9)
    rename(*paths)

pathlib.Path.rename = dying
with staged_output(pathlib.Path(sys.argv[1]), overwrite=True) as staged:
    staged.mkdir()
    (staged / "result").write_text("new")
"""


def killed_after(renames, path):
    write(path, "old")
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, path, str(renames)]).returncode == 9


@pytest.mark.parametrize("renames", [0, 1])
def test_the_next_run_clears_up_after_a_kill_and_puts_the_old_output_back(tmp_path, renames):
    killed_after(renames, tmp_path / "out")
    (tmp_path / ".out.new-abcd1234" / "out").mkdir(parents=True)
    write(tmp_path / "next")
    assert {one.name for one in tmp_path.iterdir()} == {"out", "next", ".out.new-abcd1234"}
    assert (tmp_path / "out" / "result").read_text() == "old"


def test_an_old_output_is_kept_if_something_else_has_taken_its_name(tmp_path):
    killed_after(1, tmp_path / "out")
    (tmp_path / "out").write_text("unrelated")
    write(tmp_path / "next")
    assert [one.read_text() for one in tmp_path.rglob("result") if ".old-" in str(one)] == ["old"]


def test_a_folder_that_is_in_use_is_not_cleared(tmp_path):
    write(tmp_path / "slow", meanwhile=lambda: write(tmp_path / "quick"))
    assert (tmp_path / "slow" / "result").read_text() == "new"


def test_two_jobs_cannot_share_an_output(tmp_path):
    with (
        resumable_work(tmp_path / "model", {}, overwrite=False),
        pytest.raises(OutputError, match="another"),
    ):
        interrupted(tmp_path / "model", {})


def test_users_text_stays_text_in_tables(tmp_path):
    write_csv(tmp_path / "t.csv", ["a"], [["=1+1"], [" @cmd"], ['x,"y"\nz'], [-2.5]])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1"], ["' @cmd"], ['x,"y"\nz'], ["-2.5"]]
    assert r"a\|b \<i\>" in markdown_table(["name"], [["a|b\n<i>"]])
