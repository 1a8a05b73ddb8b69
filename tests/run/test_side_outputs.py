"""A side output never costs the main one, and a main output that cannot be written is named."""

import errno
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from envs import SetupError
from envs.run.monitor import tracker
from tests.run.test_evaluate import evaluated, samples
from tests.run.test_serve import serving, take
from tests.support.runs import COMMAND, groups, play, records, until, wandb_run, write_config


@pytest.fixture
def fill_up(monkeypatch):
    """Makes a disk full: once `room` more bytes have gone to files with `part` in their path, no more fit."""

    def fill_up(part, room):
        write, left = os.write, [room]

        def write_while_there_is_room(file, data):
            if part not in str(Path(f"/proc/self/fd/{file}").readlink().relative_to("/")).removeprefix(
                str(Path.cwd())[1:]
            ):
                return write(file, data)
            if not left[0]:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            written = write(file, data[: left[0]])
            left[0] -= written
            return written

        monkeypatch.setattr(os, "write", write_while_there_is_room)

    if not Path("/proc/self/fd").is_dir():
        pytest.skip("there is no /proc")
    return fill_up


async def test_a_full_disk_of_records_loses_no_example_and_leaves_records_that_open(fill_up, caplog):
    fill_up("game_logs", 60_000)
    examples = await play((), policy="dumbbot", imitation_top=0.5, total_steps=5, transcript="fresh")
    assert len({example["match_id"] for example in examples}) == 10
    assert caplog.text.count("Cannot write game_logs: No space left on device") == 1
    assert 0 < len(records()) <= 20 and not all(record.finished for record in records())


async def test_a_full_disk_of_groups_stops_the_run_and_leaves_whole_lines(fake, fill_up):
    fill_up("data/", 150_000)
    with pytest.raises(SetupError, match=r"Cannot write data/diplomacy.jsonl: No space left"):
        await play(fake().entry(), total_steps=20, max_num_workers=1)
    assert 0 < len(groups()) < 20


async def test_an_evaluation_whose_disk_is_full_still_shows_what_has_finished(fill_up, caplog, capsys):
    fill_up("samples.jsonl", 1000)
    await evaluated(policy="hold", eval_episodes=9, max_eval_workers=1)
    assert "Cannot write eval: No space left" in caplog.text and "win rate" in capsys.readouterr().out
    assert 0 < len(samples()) < 9


async def test_an_evaluation_whose_folder_is_deleted_keeps_every_result(fake, caplog):
    policy = fake()
    policy.fault = lambda body: shutil.rmtree("eval") if len(policy.decisions) == 5 else None
    metrics = await evaluated(policy.entry(), max_eval_workers=1)
    assert metrics["complete"] and len(samples()) == 4 and Path("eval/evaluation.json").is_file()
    assert "eval is made anew" in caplog.text
    before = samples()
    policy.stop()
    assert (await evaluated(policy.entry()))["complete"] and samples() == before


async def test_serve_trains_and_evaluates_on_where_its_side_outputs_are_gone(fake, rollout, caplog):
    rollout.register_trainer(batch_size=4)
    outputs = {"data_dir_to_save_evals": "out/evals", "data_path_to_save_groups": "out/copy.jsonl"}
    async with serving(fake(), rollout, steps_per_eval=2, eval_episodes=1, game_logs_dir="out/logs", **outputs):
        await until(rollout.queued)
        shutil.rmtree("out")
        Path("out").touch()
        await until(lambda: rollout.batch() is None or "The evaluation spanned" in caplog.text)
        await take(rollout, 8)
    assert all(f"Cannot write out/{name}" in caplog.text for name in ("evals", "copy.jsonl", "logs"))


async def test_wandb_stages_inside_the_run_s_folder_and_its_tables_are_bounded(fake, monkeypatch, caplog):
    monkeypatch.setenv("HOME", str(home := Path("home").absolute()))
    monkeypatch.setattr("envs.run.monitor.report._TABLE_SECONDS", 0)
    monkeypatch.setattr("envs.run.monitor.report._WANDB_SECONDS", 0)
    monkeypatch.setattr(tracker, "MOST_TABLE_CHARACTERS", 20_000)
    await play(fake().entry(), use_wandb=True, total_steps=40, max_num_workers=1)
    tables = list(Path("wandb").glob("offline-run-*/files/media/table/**/*.json"))
    assert 0 < sum(table.stat().st_size for table in tables) < 25_000 and "no further tables" in caplog.text
    assert any(Path("wandb/data").rglob("staging/*")) and not any(home.rglob("staging/*"))


async def test_where_wandb_cannot_stage_a_table_the_figures_are_logged_and_the_path_is_named(fake, monkeypatch, caplog):
    Path("blocked").touch()
    monkeypatch.setenv("WANDB_DATA_DIR", str(Path("blocked/data").absolute()))
    assert len(await play(fake().entry(), use_wandb=True, total_steps=2)) == 2
    assert "W&B failed" in caplog.text and "blocked" in caplog.text
    assert sum(row.get("diplomacy_train/num_games", 0) for row in wandb_run()[2]) == 8


async def test_an_evaluation_s_point_is_logged_by_the_next_run_where_wandb_failed(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("wandb.init", lambda **_: 1 / 0)
        await evaluated(policy="hold", use_wandb=True)
    for _ in range(2):
        await evaluated(policy="hold", use_wandb=True)
    assert [row["diplomacy_eval/num_completed"] for row in wandb_run()[2]] == [4]


@pytest.mark.parametrize("hard", [200, None])
def test_the_limit_on_open_files_is_raised_or_else_the_slots_fit_it(fake, hard):
    replicas = [fake(keep=False), fake(keep=False)]
    for replica in replicas:
        replica.delay = lambda: 0.5
    settings = {"training_power": "all", "opponent_models": None, "group_size": 8, "total_steps": 5}
    config = write_config([replica.entry() for replica in replicas], max_reply_tokens=8, **settings)
    limits = 200, hard or resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    run = subprocess.run(
        [*COMMAND, "process", "--config", config],
        capture_output=True,
        text=True,
        timeout=900,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits),
    )
    assert run.returncode == 0 and ("ulimit -n" in run.stderr) == bool(hard) and "Cannot write" not in run.stderr
    assert sum(call.retries for record in records() for call in record.calls) == 0 and len(records()) == 40
