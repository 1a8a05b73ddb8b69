"""What trainers and environments rely on. Every test runs against our server and against Atropos's."""

import gzip
import json
import urllib.request

import pytest

from tests.rollout_server.posts import group, labels, send
from tests.support.servers import AtroposServer, RolloutServer, fetch

ENVIRONMENT = {"max_token_length": 1000, "desired_name": "game", "weight": 1, "group_size": 4}
TRAINER = {
    "wandb_group": "a group",
    "wandb_project": "a project",
    "batch_size": 8,
    "max_token_len": 2048,
    "checkpoint_dir": "saved",
    "save_checkpoint_interval": 5,
    "starting_step": 30,
    "num_steps": 100,
}
EVERY_FIELD = {
    "tokens": [[1, 2], [3, 4, 151_000]],
    "masks": [[-100, 2], [-100, -100, 151_000]],
    "scores": [0.1 + 0.2, -1e-300],
    "advantages": [[0.0, 1.5], [0.0, 0.0, -1.5]],
    "ref_logprobs": [[-0.1, -0.2], [-0.3, -0.4, -0.5]],
    "messages": [[{"role": "user", "content": 'é\n"😀\u2028', "reward": None}], []],
    "generation_params": {"temperature": 0.7, "stop": ["\n"]},
    "inference_logprobs": [[1.0, -1.1920928955078125e-07], [1.0, 1.0, -5e-324]],
    "overrides": [{}, {"set_advantage_to_zero": True}],
    "group_overrides": {"seed": 2**64 + 1, "nested": {"list": [1, None]}},
    "images": ["aGk=", None],
    "env_id": 0,
    "distill_token_ids": [[[1, 2], [3, 4]], [[5], [6], [7]]],
    "distill_logprobs": [[[-1.0, -2.0], [-3.0, -4.0]], [[-5.0], [-6.0], [-7.0]]],
}


@pytest.fixture(scope="module", params=[RolloutServer, AtroposServer], ids=["ours", "atropos"])
def kind(request):
    server = request.param().start()
    yield server
    server.stop()


@pytest.fixture
def server(kind):
    yield kind
    assert send(kind, "/reset_data") == (200, "Reset successful")


def test_before_any_trainer(either):
    def get(route):
        return fetch(either.url + route)

    assert get("/") == {"message": "AtroposLib API"}
    assert get("/info") == {"batch_size": -1, "max_token_len": -1}
    assert get("/wandb_info") == {"group": None, "project": None}
    assert get("/status") == {"current_step": 0, "queue_size": 0}
    assert get("/batch") == {"status": "error", "message": "Trainer not registered. Call /register first.", "batch": []}
    assert get("/latest_example")["tokens"] == []
    assert fetch(f"{either.url}/register-env", ENVIRONMENT) == {"status": "wait for trainer to start"}
    assert fetch(f"{either.url}/disconnect-env", {"env_id": 0})["status"] == "failure"


def test_registering(server):
    assert isinstance(fetch(f"{server.url}/register", TRAINER)["uuid"], int)
    assert fetch(f"{server.url}/info") == {"batch_size": 8, "max_token_len": 2048}
    assert fetch(f"{server.url}/wandb_info") == {"group": "a group", "project": "a project"}
    assert fetch(f"{server.url}/register-env", ENVIRONMENT) == {"status": "wait for trainer to start"}
    assert fetch(f"{server.url}/batch") == {"batch": None}
    for number in range(2):
        assert fetch(f"{server.url}/register-env", ENVIRONMENT).items() >= {
            ("status", "success"),
            ("env_id", number),
            ("wandb_name", f"game_{number}"),
            ("checkpoint_dir", "saved"),
            ("starting_step", 30),
            ("checkpoint_interval", 5),
            ("num_steps", 100),
        }


def test_a_second_rank_s_registration_changes_nothing(server):
    server.register_trainer(4)
    server.post(group(1))
    assert labels(server.batch()) == [1]
    server.register_trainer(4)
    assert fetch(f"{server.url}/status") == {"current_step": 1, "queue_size": 0}


@pytest.mark.parametrize("route", ["/scored_data", "/scored_data_list"])
@pytest.mark.parametrize("zipped", [False, True])
def test_every_field_arrives_as_it_was_posted(server, route, zipped):
    server.register_trainer(2)
    server.register_env(group_size=2)
    posted = EVERY_FIELD | {"unknown": 1}
    body = json.dumps([posted] if route.endswith("list") else posted).encode()
    status, text = (
        send(server, route, gzip.compress(body), Content_Encoding="gzip") if zipped else send(server, route, body)
    )
    assert (status, json.loads(text)["status"]) == (200, "received")
    assert fetch(f"{server.url}/latest_example") == EVERY_FIELD
    assert server.batch() == [EVERY_FIELD]


def test_fields_that_are_left_out_arrive_as_null_and_scores_as_floats(server):
    server.register_trainer(2)
    posted = {"tokens": [[1], [2]], "masks": [[1], [2]], "scores": [True, 0], "advantages": [], "overrides": []}
    assert server.post(posted) == {"status": "received", "groups_processed": 1}
    (received,) = server.batch()
    assert received == dict.fromkeys(EVERY_FIELD) | posted
    assert [*map(repr, received["scores"])] == ["1.0", "0.0"]


def test_a_batch_is_zipped_for_a_client_that_takes_that(server):
    server.register_trainer(4)
    server.post(group(7, length=500))
    with urllib.request.urlopen(
        urllib.request.Request(f"{server.url}/batch", headers={"Accept-Encoding": "gzip"})
    ) as got:
        assert got.headers["Content-Encoding"] == "gzip"
        assert labels(json.loads(gzip.decompress(got.read()))["batch"]) == [7]


def test_batches_are_whole_and_each_is_a_step(server):
    server.register_trainer(8, starting_step=3)
    env_id = server.register_env()
    server.post(group(1, env_id))
    assert server.batch() == []
    server.post(group(2, env_id), group(3, env_id))
    assert server.status_of(env_id).items() >= {
        ("current_step", 3),
        ("queue_size", 3),
        ("self_queue_size", 3),
        ("max_group_size", 4),
        ("unallocated_fraction", 1),
        ("env_weight", 1),
    }
    assert labels(server.batch()) == [1, 2] and server.batch() == []
    assert fetch(f"{server.url}/status") == {"current_step": 4, "queue_size": 1}


def test_groups_of_other_sizes_fill_a_batch_exactly(server):
    server.register_trainer(8)
    small, large = server.register_env("small", 2), server.register_env("large", 4)
    server.post(group(1, small, 2), group(2, large, 2), group(3, small, 2))
    assert server.batch() == []
    server.post(group(4, large, 2))
    assert sorted(labels(server.batch())) == [1, 2, 3, 4]


def test_weights_and_allocations(server):
    server.register_trainer(16)
    heavy = server.register_env("heavy", weight=3, max_token_length=1000)
    light = server.register_env("light", max_token_length=2000, min_batch_allocation=0.5)
    assert server.status_of(heavy).items() >= {("env_weight", 0.6), ("unallocated_fraction", 0.5)}
    server.status_of(light)
    server.post(*[group(1, heavy)] * 4)
    assert server.batch() == []
    server.post(*[group(2, light)] * 2)
    assert sorted(labels(server.batch())) == [1, 1, 2, 2]
    assert fetch(f"{server.url}/disconnect-env", {"env_id": light}) == {"status": "success"}
    assert server.status_of(heavy).items() >= {("env_weight", 1), ("unallocated_fraction", 1)}
    server.post(*[group(1, heavy)] * 2)
    assert labels(server.batch()) == [1] * 4


def test_a_reset_makes_way_for_another_trainer(server):
    server.register_trainer(8)
    server.post(group(1, server.register_env()))
    send(server, "/reset_data")
    server.register_trainer(4, starting_step=9)
    assert server.register_env() == 0
    assert fetch(f"{server.url}/status") == {"current_step": 9, "queue_size": 0}


@pytest.mark.parametrize(
    "wrong",
    [{"scores": None}, {"advantages": [1.0] * 4}, {"messages": [[{"content": ""}]] * 4}, {"tokens": [["a"]] * 4}],
)
def test_a_group_of_the_wrong_shape_gets_422(server, wrong):
    server.register_trainer(4)
    assert send(server, "/scored_data", group(**wrong))[0] == 422
    assert send(server, "/scored_data", b"not gzip", Content_Encoding="gzip")[0] == 400
    assert server.queued() == 0
