"""Atropos's own code on both sides of our server: its environment class, and its trainer's fetching and batching."""

import asyncio
from collections import Counter

from atroposlib.cli.sft import check_for_batch, register_to_api
from atroposlib.envs.base import APIServerConfig, BaseEnv, BaseEnvConfig
from example_trainer.api import check_atropos_api, register_trainer
from example_trainer.config import TrainingConfig
from example_trainer.data import get_data

from tests.rollout_server.posts import group, labels
from tests.run.test_serve import serving
from tests.support.fake_endpoint import MODEL
from tests.support.runs import running, until
from tests.support.servers import RolloutServer, dead_url, fetch


class Counting(BaseEnv):
    """Only the hooks that every environment fills in. Its rows are long enough to be posted zipped."""

    made = 0

    async def setup(self):
        pass

    async def evaluate(self):
        pass

    async def get_next_item(self):
        return "item"

    async def collect_trajectory(self, item):
        self.made += 1
        tokens = [self.made, *range(300)]
        return {"tokens": tokens, "masks": [-100, *tokens[1:]], "scores": self.made % 2}, []


def counting(url, name, **settings):
    config = BaseEnvConfig(
        rollout_server_url=url, wandb_name=name, tokenizer_name=MODEL, use_wandb=False, steps_per_eval=0, **settings
    )
    return Counting(config, [APIServerConfig(base_url=dead_url(), api_key="none", health_check=False)]).env_manager()


async def test_its_environments_share_batches_by_weight(started):
    server = started(RolloutServer("--token", "s3cret"))
    url = server.url.replace("//", "//anyone:s3cret@")
    await register_to_api(group_size=4, max_token_len=2048, api_url=url, num_steps=100, tasks_per_step=4)
    first = asyncio.create_task(check_for_batch(url))
    heavy, light = counting(url, "heavy", inference_weight=3), counting(url, "light")
    async with running(heavy), running(light), asyncio.timeout(300):
        batches = [await first] + [await check_for_batch(url) for _ in range(7)]
    # The first may be cut before the second environment has polled.
    assert [Counter(group["env_id"] for group in batch).most_common()[0][1] for batch in batches[-3:]] == [3] * 3
    rows = [(group["env_id"], row[0]) for batch in batches for group in batch for row in group["tokens"]]
    assert len(set(rows)) == len(rows) == 8 * 16


async def test_its_trainer_gets_our_rows_as_tensors(fake, rollout):
    config = TrainingConfig(
        model_name=MODEL, atropos_url=rollout.url, batch_size=2, gradient_accumulation_steps=4, seq_len=4096
    )
    assert check_atropos_api(rollout.url)
    register_trainer(config)
    rollout.batch()
    async with serving(fake(), rollout, max_batches_offpolicy=1):
        await until(lambda: rollout.queued() == 2)
    (batch,), _ = await asyncio.to_thread(get_data, 2, 4096, rollout.url)
    served = fetch(f"{rollout.url}/batch?step=1")["batch"]
    _, targets, _, _, logprobs = batch
    trained = [
        (row[row != -100].tolist(), len(old[row != -100]))
        for rows, olds in zip(targets, logprobs, strict=True)
        for row, old in zip(rows, olds, strict=True)
    ]
    sampled = [[token for token in masks if token != -100] for each in served for masks in each["masks"]]
    assert sorted(trained) == sorted((ids, len(ids)) for ids in sampled) and len(trained) == 8
    rollout.post(group(5), group(6))
    assert labels(rollout.batch()) == [5, 6]
