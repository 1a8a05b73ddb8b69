"""Harnesses as environments, from their calls to the groups."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from envs import SetupError
from envs.cli.doctor import doctor
from envs.cli.evaluate import evaluate
from envs.cli.tournament import tournament
from envs.external.spec import SPEC
from envs.run.train.serve import serve
from envs.viewer.pages import write_pages
from tests.support.fake_endpoint import END_OF_TURN
from tests.support.runs import groups, is_running, load, play, records, running, trained_spans, until, write_config
from tests.support.shared import ROOT


@pytest.fixture
def policy(fake):
    return fake(reply=lambda prompt, rng: f"I say {rng.randint(1, 50)}, or {rng.random():.5f}")


async def run(policy, command, **settings):
    return await play(policy.entry(), spec=SPEC, command=command, **{"group_size": 1, **settings})


def sampled(endpoint):
    return sorted((s.prompt_ids, s.ids) for s in endpoint.samples if len(s.prompt_ids) > 3)


def trained(sent):
    return sorted(span for group in sent for span in trained_spans(group))


async def test_the_example_trains_through_the_real_rollout_server_with_every_reply_exact(policy, fake, rollout):
    rival = fake("openai", reply=lambda prompt, rng: "25")
    rollout.register_trainer(batch_size=2)
    settings = {"rollout_server_url": rollout.url, "group_size": 2, "max_num_workers": 1, "total_steps": 1}
    command = [sys.executable, str(ROOT / "examples" / "harness.py")]
    loaded = load(
        policy.entry(), spec=SPEC, command=command, models={"r": rival.entry()}, opponent_models="r", **settings
    )
    async with running(serve(loaded)) as task:
        await task
    (group,) = rollout.batch()
    assert len(trained([group])) == 8 and all(span in sampled(policy) for span in trained([group]))
    assert group["scores"] == [record.outcomes["player"].score for record in records()[:2]]
    assert not any(Path("harness_runs").iterdir())


async def test_rows_grow_where_a_request_extends_one_and_begin_anew_elsewhere(policy, harness):
    command = harness("""
        a1 = say([{"role": "system", "content": "Be brief."}], "a1")
        b1 = say([], "b1")
        a2 = say(a1 + [{"role": "user", "content": "aside"}], "a2")
        b2 = say(b1, "b2")
        say(a1, "a fork of a")
        say(a2[:1] + a2[3:], "dropped history")
        say(b2[:-1] + [{"role": "assistant", "content": "rewritten"}], "b3")
        say(a2, "a3 <|im_end|>")
        score()
    """)
    sent = await run(policy, command, include_messages=True)
    assert trained(sent) == sampled(policy)
    assert [call.row for call in records()[0].calls] == [0, 1, 0, 1, 2, 3, 4, 0]
    row, chat = sent[0]["tokens"][0], sent[0]["messages"][0]
    assert [m["content"] for m in chat if m["role"] == "user"] == ["a1", "aside", "a2", "a3 <|im_end|>"]
    assert row.count(END_OF_TURN) == len(chat)


async def test_two_requests_that_extend_one_row_at_once_are_both_exact(policy, harness):
    policy.delay = lambda: 0.2
    command = harness("""
        from concurrent.futures import ThreadPoolExecutor
        first = say([], "first")
        with ThreadPoolExecutor() as pool:
            for chat in list(pool.map(lambda text: say(first, text), ["left", "right"])):
                say(chat, "last")
        score()
    """)
    sent = await run(policy, command)
    assert trained(sent) == sampled(policy) and len(sent) == 2


async def test_a_reply_that_its_client_did_not_wait_for_is_not_trained(policy, harness):
    policy.fault = lambda body: "hang" if "abandoned" in policy.decode(body["prompt"]) else None
    command = harness("""
        first = say([], "first")
        try:
            post({"model": "player", "messages": first + [{"role": "user", "content": "abandoned"}]}, timeout=2)
        except OSError:
            say(first, "second")
        score()
    """)
    (group,) = await run(policy, command, include_messages=True)
    assert len(trained([group])) == 2 and "abandoned" not in str(group["messages"])


async def test_our_settings_win_for_the_policy_and_an_opponent_heeds_the_harness(policy, fake, harness, caplog):
    rivals = {"a": fake("openai"), "b": fake("openai")}
    models = {"a": rivals["a"].entry(), "b": rivals["b"].entry(sampling={"temperature": 0.3})}
    command = harness("""
        for seat in ["x", "player", "y", "z"] * 2:
            say([], "I am " + seat, seat, temperature=0.1, max_tokens=16000, stop="!")
        score(player=2, x=2, y=1)
    """)
    await run(policy, command, models=models, opponent_models="a,b", group_size=2)
    assert {(s.body["temperature"], s.body["max_tokens"], "stop" in s.body) for s in policy.samples[1:]} == {
        (1, 512, False)
    }
    asked = {
        name: {(s.body["temperature"], s.body["max_tokens"], s.body["stop"]) for s in r.samples[1:]}
        for name, r in rivals.items()
    }
    assert asked == {"a": {(0.1, 512, "!")}, "b": {(0.3, 512, "!")}}
    assert caplog.text.count("our sampling and max_reply_tokens win") == 1
    for record in records():
        assert {(call.seat, call.model) for call in record.calls} == {
            ("x", "a"),
            ("player", "policy"),
            ("y", "b"),
            ("z", "a"),
        }
        assert not any(outcome.won for outcome in record.outcomes.values())


async def test_a_prompt_that_cannot_fit_gets_openai_s_error_and_is_counted(policy, harness):
    command = harness("""
        for size in (5000, 500_000):
            error = post({"model": "player", "messages": [{"role": "user", "content": "a b " * size}]})["error"]
            assert error["code"] == "context_length_exceeded"
        say([], "short")
        score()
    """)
    await run(policy, command)
    outcome = records()[0].outcomes["player"]
    assert (outcome.stats["prompts_too_long"], outcome.won) == (2, True)


async def test_it_gets_its_own_folder_and_key_and_none_of_ours(fake, harness, monkeypatch):
    for name, value in {
        "MINE": "sk-policy-key",
        "COPY": "Bearer sk-policy-key",
        "OPENAI_ORG_ID": "o",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "KEPT": "1",
    }.items():
        monkeypatch.setenv(name, value)
    source = """
        say([], "hello")
        json.dump({"env": dict(os.environ), "arguments": sys.argv[1:], "here": os.getcwd()}, open("seen.json", "w"))
    """
    Path("my_scorer.py").write_text("def read(folder):\n    return {'player': len(list(folder.glob('seen.*')))}\n")
    command = harness(source, "--seed={seed}", "{base_url} {api_key}", "{dir}", '{"json": 1}; echo $HOME')
    entry = fake(key="sk-policy-key").entry(api_key_env="MINE")
    await play(entry, spec=SPEC, command=command, group_size=2, keep_harness_dirs=True, scorer="my_scorer:read")
    first, second = (json.loads(path.read_text()) for path in Path("harness_runs").glob("*/seen.json"))
    env = first["env"]
    url_and_key = f"{env['OPENAI_BASE_URL']} {env['OPENAI_API_KEY']}"
    assert first["arguments"] == [
        f"--seed={env['TURNHALL_SEED']}",
        url_and_key,
        first["here"],
        '{"json": 1}; echo $HOME',
    ]
    assert "sk-policy-key" not in str(env) and "OPENAI_ORG_ID" not in env and env["KEPT"] == "1"
    assert env["OPENAI_AGENTS_DISABLE_TRACING"] == "1"
    assert (
        second["env"]["TURNHALL_SEED"] == env["TURNHALL_SEED"]
        and second["env"]["OPENAI_API_KEY"] != env["OPENAI_API_KEY"]
    )
    assert [record.outcomes["player"].score for record in records()] == [1, 1]


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("score(); sys.exit(3)", "exited with status 3"),
        ("time.sleep(600)", "match_timeout"),
        ("pass", "wrote nothing"),
        ("score(player=float('nan'))", "not an object of seat to number"),
        ("score(player=True)", "not an object of seat to number"),
        ("score(other=1)", "no score for player"),
        ("post({'model': 'player', 'messages': [{'role': 'user', 'content': 'doomed'}]}); score()", "HTTP 400"),
    ],
)
async def test_a_fault_makes_a_void_match_with_its_output_kept_and_nothing_left_running(
    policy, harness, ending, reason
):
    command = harness(f"""
        import subprocess
        print("child", subprocess.Popen(["sleep", "600"]).pid, flush=True)
        say([], "hello there, my friend")
        {ending}
    """)
    policy.fault = lambda body: 400 if "doomed" in policy.decode(body["prompt"]) else None
    with pytest.raises(SetupError, match="Every cohort was dropped"):
        await run(policy, command, match_timeout=5 if reason == "match_timeout" else 600)
    assert [reason in record.end.reason and record.void for record in records()] == [True, True]
    children = [re.search(r"child (\d+)", path.read_text())[1] for path in Path("harness_runs").glob("*/output.log")]
    assert len(children) == 2
    await until(lambda: not any(map(is_running, children)))


async def test_a_trained_seat_that_is_never_called_is_an_error_that_lists_the_names(policy, harness):
    command = harness("say([], 'a', 'FRANCE'); say([], 'b', 'gpt-4o'); score(FRANCE=1)")
    with pytest.raises(SetupError, match=r"france was never called.*FRANCE, gpt-4o"):
        await run(policy, command, training_seats="france")
    assert groups("data/external.jsonl") == []


async def test_64_harnesses_at_once_never_see_each_other_s_data(fake, harness):
    policy = fake(reply=lambda prompt, rng: "echo " + " ".join(re.findall(r"mark\d+", prompt)[:1]))
    Path("arrived").mkdir()
    source = """
        mark = f"mark{os.getpid()}"
        open(os.path.join(sys.argv[1], mark), "w").close()
        while len(os.listdir(sys.argv[1])) < 64:
            time.sleep(0.3)
        chat = say(say([], mark), "again")
        assert [message["content"] for message in chat[1::2]] == ["echo " + mark] * 2
        score(player=os.getpid())
    """
    command = harness(source, str(Path("arrived").absolute()))
    sent = await run(policy, command, group_size=8, total_steps=8, max_num_workers=8, match_timeout=900)
    assert trained(sent) == sampled(policy) and len(records()) == 64
    for group in sent:
        for row, score in zip(group["tokens"], group["scores"], strict=True):
            assert set(re.findall(r"mark(\d+)", policy.decode(row))) == {str(int(score))}


async def test_evaluate_doctor_and_replay(policy, harness, rollout, capsys):
    command = harness("say([], 'a', 'p'); say([], '</script>', 'q'); score(p=2, q=1)")
    settings = {"training_seats": "all", "seats": "p,q", "opponent_models": "policy", "rollout_server_url": rollout.url}
    config = load(policy.entry(), spec=SPEC, command=command, eval_episodes=4, **settings).config
    await evaluate(SPEC, config)
    record = next(Path("evals/external/records").iterdir())
    record.write_text("".join(record.read_text().splitlines(keepends=True)[:-2]))
    await evaluate(SPEC, config)
    results = json.loads(Path("evals/external/metrics.json").read_text())["results"]
    assert [results[part]["win_rate"] for part in ("all", "seat:p", "seat:q")] == [0.5, 1, 0]
    assert write_pages(Path("evals/external"), Path("pages"), game="external", drawing=None).is_file()
    assert await doctor(SPEC, config) == 0 and "it called p, q" in capsys.readouterr().out
    harness("sys.exit(1)")
    assert await doctor(SPEC, config) == 1 and "exited with status 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({}, "no harness is given"),
        ({"command": "python harness.py"}, "write it as a list"),
        ({"command": ["no-such-program"]}, "no program on PATH"),
        ({"command": ["true"], "scorer": "nowhere:f"}, "scorer: cannot import"),
        ({"command": ["true"], "horizon": 1}, "external cannot fork"),
    ],
)
def test_bad_settings(env, message):
    with pytest.raises(SetupError, match=message):
        SPEC.prepare(load((), spec=SPEC, **env).config.env)


async def test_a_harness_that_gives_up_during_our_outage_is_not_scored(policy, harness):
    policy.fault = lambda body: 503 if "slow" in policy.decode(body["prompt"]) else None
    command = harness("""
        say([], "first")
        try:
            post({"model": "player", "messages": [{"role": "user", "content": "slow"}]}, timeout=5)
        except OSError:
            time.sleep(0.3)
            score(player=-1)
    """)
    with pytest.raises(SetupError, match="Every cohort was dropped"):
        await run(policy, command)
    assert "gave up a call while policy was failing" in records()[0].end.reason


async def test_refusals_are_counted_and_named_and_other_replies_pass_as_they_are(fake, harness, caplog):
    policy = fake(reply=lambda prompt, rng: "<thinking>a</thinking> STOP b")
    Path("out.json").write_text("mine")
    source = """
        post({"model": "player", "messages": [{"role": "user", "content": "a"}], "n": 2})
        assert say([], "a")[-1]["content"] == "<thinking>a</thinking> STOP b"
        assert say([], "a", "rival", stop=["STOP"])[-1]["content"] == "<thinking>a</thinking> "
        assert open(sys.argv[2]).read() == "mine"
        open(sys.argv[1], "w").close()
        score()
    """
    await run(policy, harness(source, "out.json", "{cwd}/out.json"))
    assert records()[0].outcomes["player"].stats["calls_refused"] == 1 and "n other than 1" in caplog.text
    assert Path("out.json").read_text() == "mine"


@pytest.mark.parametrize("signals", [[signal.SIGHUP], [signal.SIGINT, signal.SIGTERM], [signal.SIGKILL]])
async def test_no_harness_outlives_a_closed_terminal_a_second_signal_or_a_kill(policy, harness, signals):
    source = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(os.getpid()); time.sleep(600)"
    config = write_config(policy.entry(), spec=SPEC, command=harness(source), group_size=1)
    with subprocess.Popen([sys.executable, "-m", "envs.external", "process", "--config", config]) as process:
        pid = await until(
            lambda: "".join(path.read_text() for path in Path().glob("harness_runs/*/output.log")).strip()
        )
        for number in signals:
            process.send_signal(number)
    await until(lambda: not is_running(pid))


async def test_nor_does_one_that_is_just_starting_when_the_run_is_killed(policy, harness):
    config = write_config(policy.entry(), spec=SPEC, command=harness("time.sleep(600)"), group_size=8)
    with subprocess.Popen([sys.executable, "-m", "envs.external", "process", "--config", config]) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while len(started := children.read_text().split()) < 3:  # With no pause, to come between two starts.
            assert process.poll() is None
        process.kill()
    await until(lambda: not any(map(is_running, started)))


async def test_a_script_that_cannot_be_run_is_refused_at_once(policy):
    Path("saved_on_windows").write_bytes(b"#!/bin/sh\r\necho\r\n")
    Path("saved_on_windows").chmod(0o755)
    with pytest.raises(SetupError, match=r"cannot run .*saved_on_windows.*Check that it runs by hand"):
        await run(policy, ["./saved_on_windows"])


@pytest.mark.parametrize(
    ("ending", "content"), [("", ""), ("<|end|><|start|>assistant<|channel|>final<|message|>Go", "Go")]
)
async def test_a_harness_never_gets_thinking_in_other_markers_as_content(fake, harness, ending, content):
    policy = fake(reply=lambda prompt, rng: f"<|channel|>analysis<|message|>A draft{ending}")
    await run(
        policy,
        harness("json.dump(say([], 'Your move')[-1], open(sys.argv[1], 'w')); score()", str(Path("got").resolve())),
    )
    message = json.loads(Path("got").read_text())
    assert message["content"] == content and "A draft" in message["reasoning_content"]


async def test_the_log_shows_why_a_harness_failed(policy, harness, caplog):
    command = harness("""
        key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        try:
            urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/embeddings", b"{}", key))
        except OSError:
            sys.exit(chr(27) + "[2JNo embeddings with " + os.environ["OPENAI_API_KEY"])
    """)
    with pytest.raises(SetupError):
        await run(policy, command)
    assert "refused: There is no POST /v1/embeddings" in caplog.text and "|  [2JNo embeddings with [key]" in caplog.text


@pytest.mark.parametrize("anthropic", [False, True])
async def test_anthropic_s_variables_are_ours_only_where_the_config_asks(policy, harness, monkeypatch, anthropic):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "theirs")
    command = harness("""
        say([], "Hello")
        score(player=[*os.environ.values()].count("theirs"), other=9 * ("ANTHROPIC_API_BASE" in os.environ))
    """)
    await run(policy, command, anthropic=anthropic)
    assert [outcome.score for outcome in records()[0].outcomes.values()] == ([0, 9] if anthropic else [2, 0])


async def test_models_are_rated_in_a_harness_s_seats(fake, harness):
    command = harness("""score(**{s: int(say([], "Bid.", s)[-1]["content"]) for s in ("left", "right")})""")
    models = {f"bids{n}": fake("openai", reply=lambda prompt, rng, n=n: str(n)).entry() for n in (1, 2)}
    settings = {"seats": ["left", "right"], "training_seats": "left", "tournament_matches": 4}
    assert await tournament(SPEC, load((), spec=SPEC, command=command, models=models, **settings).config) == 0
    standings = json.loads(Path("tournaments/external/ratings.json").read_text())
    assert standings["cross_play"]["bids2"] == {"bids1": {"ahead_share": 1, "matches": 4}}
