"""The one test that every adapter which carries tokens must pass. TURNHALL_TRAINER names the venv's trainer."""

import importlib
import os

import pytest

from tests.trainers.conformance import Scenario
from turnhall import SetupError

driver = importlib.import_module(f"tests.trainers.{os.environ['TURNHALL_TRAINER']}.driver")


def test_one_trained_seat():
    scenario = Scenario(("FRANCE",))
    scenario.check(driver.train(scenario))


def test_two_trained_seats_have_a_baseline_each_or_are_refused():
    scenario = Scenario(("FRANCE", "RUSSIA"))
    if driver.TAKES_SEVERAL_SEATS:
        scenario.check(driver.train(scenario))
    else:
        with pytest.raises(SetupError, match="training_seats"):
            driver.train(scenario)
