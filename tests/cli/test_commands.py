"""The command line, and the project once it is installed."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import envs
import envs.diplomacy
import turnhall
from envs.cli.main import main
from envs.diplomacy.spec import SPEC
from tests.support.shared import ROOT


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(SPEC, arguments)
        return ending.value.code, *capsys.readouterr()

    return run


def test_the_public_names():
    manual = (ROOT / "docs" / "reference" / "development.md").read_text()
    assert sorted(set(re.findall(r"`envs\.(?!diplomacy)(\w+)", manual))) == sorted(envs.__all__)
    assert set(re.findall(r"`turnhall\.(?!games)(\w+)", manual)) | {*envs.__all__} == {*turnhall.__all__}
    assert all(getattr(turnhall, name) is getattr(envs, name) for name in envs.__all__)
    assert envs.diplomacy.__all__ == ["Position", "read_orders"]


def test_help_explains_every_setting(run):
    status, out, _ = run("serve", "--help")
    assert status == 0 and "--env.training_power" in out and "--openai.base_url" in out and "qwen3-8b" in out
    assert all(info.description for info in SPEC.config.model_fields.values())


def test_prompt_needs_no_endpoint(run):
    status, out, _ = run("prompt", "--env.training_power=italy", "--turn", "f1902m", "--env.seed", "-3")
    assert status == 0 and "Autumn 1902. You are ITALY." in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--env.groupsize", "2"], "Did you mean --env.group_size?"),
        (["serve", "--group_size", "2"], "Did you mean --env.group_size?"),
        (["serve", "--openai.apikey", "sk-secret"], "Did you mean --openai.api_key?"),
        (["serve", "--openai.apikey=sk-secret"], "Did you mean --openai.api_key?"),
        (["serve", "sk-secret"], "belongs to no flag"),
        (["serve", "--config", "nowhere.yaml"], "Cannot read the config nowhere.yaml"),
        (["serve"], "No endpoint is given for the policy"),
        (["process", "--env.opponent_models", "[hold, nobody]"], "no bot or model named 'nobody'"),
        (["prompt", "--seat", "Spain"], "no power named 'Spain'"),
        (["prompt", "--turn", "S2000M"], "Choose from: S1901M, F1901M"),
    ],
)
def test_bad_input_gets_one_message(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err and "sk-secret" not in err


def test_a_config_error_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "envs.diplomacy", "serve", "--env.group_size", "0"]
    imported = {
        line.split()[-1] for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "pydantic" in imported and not imported & {"torch", "transformers", "wandb", "scipy", "numpy"}


def test_the_wheel_runs_away_from_the_checkout_and_beside_a_proxy_py():
    (wheel,) = WheelBuilder(str(ROOT)).build(directory="dist", versions=["standard"])
    zipfile.ZipFile(wheel).extractall("site")
    metadata = next(Path("site").glob("*.dist-info/METADATA")).read_text()
    assert all("extra ==" in line for line in metadata.splitlines() if line.startswith("Requires-Dist: torch"))
    assert Path("site/turnhall/trl.py").is_file() and Path("site/turnhall_verifiers.py").is_file()
    page_parts = [path.relative_to(ROOT) for kind in ("js", "css", "html") for path in ROOT.glob(f"envs/**/*.{kind}")]
    assert page_parts and all(("site" / path).is_file() for path in page_parts)
    Path("proxy.py").write_text("raise SystemExit('the wrong proxy')")
    Path("site/envs/_data/prompts/diplomacy/system.jinja").write_text("From the wheel.")
    command = [Path(sys.executable).with_name("turnhall"), "diplomacy", "prompt", "--config", "laptop"]
    output = subprocess.run(command, env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True)
    assert "From the wheel." in output.stdout, output.stderr
    assert f"Version: {subprocess.check_output([command[0], '--version'], text=True).split()[1]}\n" in metadata
    copy = [command[0], "examples"]
    statuses = [subprocess.run(copy, env=os.environ | {"PYTHONPATH": "site"}).returncode for _ in range(2)]
    assert statuses == [0, 2]
    assert {path.name for path in Path("examples").iterdir()} >= {"demo.py", "grpo_trainer.py", "learning_prompts"}
