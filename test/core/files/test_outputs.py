import csv

import pytest

from afpose_core.errors import OutputError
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
