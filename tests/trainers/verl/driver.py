"""verl's own dataset, worker, replay buffer, padding, advantages and metrics, with no Ray.

A script stands for its model's server, and a dict for its TransferQueue, whose servers are Ray actors.
"""

import asyncio
import copy
import json
from collections import defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

import datasets
import hydra
import ray
import torch
import transfer_queue
from omegaconf import OmegaConf
from transformers import AutoConfig, AutoTokenizer
from verl.trainer.ppo.padding_utils import upsample_batch_to_divisible_size
from verl.trainer.ppo.v1 import AgentLoopWorkerTQ, PPOTrainerSync
from verl.utils.tensordict_utils import list_of_dict_to_tensordict
from verl.workers.rollout.llm_server import LLMServerClient
from verl.workers.rollout.replica import TokenOutput

from tests.support.fake_endpoint import MODEL
from tests.trainers.conformance import GROUP_SIZE, MAX_REPLY_TOKENS, Trained
from turnhall import tasks

TAKES_SEVERAL_SEATS = False
WEIGHTS_STEP = 3
SETTINGS = {
    "data.train_files": "tasks.jsonl",
    "data.val_files": "tasks.jsonl",
    "data.train_batch_size": 1,
    "data.dataloader_num_workers": 0,
    "data.max_prompt_length": 4096,
    "data.max_response_length": 128,
    "algorithm.adv_estimator": "grpo",
    "actor_rollout_ref.model.external_lib": "turnhall.verl",
    "actor_rollout_ref.rollout.name": "vllm",
    "actor_rollout_ref.rollout.n": 2,
    "trainer.logger": "console",
    "trainer.default_local_dir": "run",
}


class Store:
    """The calls of TransferQueue's that verl makes, over a dict. It holds one partition at a time."""

    def __init__(self):
        self.tags, self.fields = defaultdict(dict), defaultdict(dict)

    def kv_batch_put(self, keys, partition_id, fields=None, tags=None):
        for at, key in enumerate(keys):
            self.tags[partition_id].setdefault(key, {}).update(tags[at] if tags else {})
            for name, values in () if fields is None else fields.items():
                value = values[at]
                self.fields[key][name] = value if torch.is_tensor(value) else getattr(value, "data", value)
        return transfer_queue.KVBatchMeta(keys, [self.tags[partition_id][key] for key in keys], partition_id)

    def kv_batch_get(self, keys, partition_id, select_fields=None):
        names = [name for name in self.fields[keys[0]] if name in (select_fields or [name])]
        batch = list_of_dict_to_tensordict([{name: self.fields[key][name] for name in names} for key in keys])
        for name in names if select_fields else ():
            if torch.is_tensor(self.fields[keys[0]][name]):
                batch[name] = torch.nested.nested_tensor([self.fields[key][name] for key in keys], layout=torch.jagged)
        return batch

    def kv_clear(self, keys, partition_id):
        for key in keys:
            del self.tags[partition_id][key]

    def kv_list(self):
        return self.tags

    async def async_kv_put(self, key, partition_id, tag):
        self.kv_batch_put([key], partition_id, tags=[tag])

    async def async_kv_batch_put(self, **given):
        self.kv_batch_put(**given)

    def init(self):
        pass


class Client(LLMServerClient):
    """verl's client, with one server. That gives what `answer(prompt_ids, sampling_params)` samples, as vLLM's does."""

    def __init__(self, config, answer):
        super().__init__(config)
        self.answer = answer

    async def _acquire_server(self, request_id, **_):
        return "", SimpleNamespace(generate=SimpleNamespace(remote=self._generate))

    def _release_server(self, *_, **__):
        pass

    async def _generate(self, prompt_ids, sampling_params, **_):
        sampled, steps = self.answer(prompt_ids, sampling_params), {"global_steps": WEIGHTS_STEP}
        reason = "aborted" if sampled.finish == "abort" else "completed"
        return TokenOutput(token_ids=sampled.ids, log_probs=sampled.logprobs, stop_reason=reason, extra_fields=steps)


class Worker(AgentLoopWorkerTQ.__ray_actor_class__):
    """verl's worker, in this process. It keeps the errors that verl only logs."""

    def __init__(self, *given):
        super().__init__(*given)
        self.errors = []

    async def _run_agent_loop(self, *given, **options):
        try:
            await super()._run_agent_loop(*given, **options)
        except Exception as error:
            self.errors.append(error)
            raise

    def play(self, batch):
        async def play():
            await self.generate_sequences(batch)
            await asyncio.gather(*self.background_tasks)
            await tasks.close_arenas()

        asyncio.run(play())


def write_tasks(game, config, count=1):
    Path("config.yaml").write_text(json.dumps(config))
    tasks.main([game, "tasks.jsonl", "--config", "config.yaml", "--count", str(count)])


@cache
def _model_without_weights():
    folder = TemporaryDirectory()
    for loader in (AutoConfig, AutoTokenizer):
        loader.from_pretrained(MODEL).save_pretrained(folder.name)
    return folder


@cache
def _defaults():
    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        return hydra.compose("ppo_trainer", [f"actor_rollout_ref.model.path={_model_without_weights().name}"])


def settings(changes):
    """verl's default config, with SETTINGS and the changes. It refuses a name that verl does not have."""
    config = copy.deepcopy(_defaults())
    for name, value in (SETTINGS | changes).items():
        OmegaConf.update(config, name, value)
    return config


def step(answer, changes=None, *, validate=False):
    """One step on tasks.jsonl, up to the update of the weights. Raises the first error if no group is left."""
    config, store = settings(changes or {}), Store()
    with (
        mock.patch.multiple(transfer_queue, **{name: getattr(store, name) for name in dir(Store) if name[0] != "_"}),
        mock.patch.object(ray, "init", side_effect=AssertionError("Ray must not start")),
        # Or loading a dataset, even a local one, is reported to a counter of downloads.
        mock.patch.multiple(datasets.config, HF_UPDATE_DOWNLOAD_COUNTS=False, HF_DATASETS_CACHE=Path.cwd() / "cache"),
    ):
        trainer, worker = PPOTrainerSync(config), Worker(config, Client(config, answer))
        trainer.agent_loop_manager = SimpleNamespace(generate_sequences=worker.play)
        trainer.reward_loop_manager = SimpleNamespace(reward_loop_worker_handles=[])
        trainer.tokenizer, trainer.processor, trainer.global_steps = worker.tokenizer, None, WEIGHTS_STEP + 1
        trainer._init_dataloader()
        if validate:
            return trainer._validate()
        trainer.prepare_step()
        if not store.fields:
            raise worker.errors[0]
        batch, metrics = trainer.replay_buffer.sample(trainer.global_steps, "train", config.data.train_batch_size)
        batch = upsample_batch_to_divisible_size(batch, 16, worker.tokenizer.eos_token_id)
        for key in batch.keys:  # What the actor would compute.
            store.fields[key]["old_log_probs"] = store.fields[key]["rollout_log_probs"]
        batch = trainer._compute_advantage(batch, metrics)
        trainer._get_n_gpus_for_throughput = lambda: 1
        trainer._compute_metrics(batch, metrics, {"step": 1.0}, trainer.global_steps, 0)
    return SimpleNamespace(
        rows=[_trained(store.fields[key]) for key in batch.keys], metrics=metrics, errors=worker.errors
    )


def _trained(fields):
    prompt, mask = [0] * len(fields["prompts"]), fields["response_mask"]
    (advantage,) = set(fields["advantages"][mask.bool()].tolist()) or {0.0}
    logprobs = fields["rollout_log_probs"].tolist()
    return Trained(fields["input_ids"].tolist(), prompt + fields["loss_mask"].tolist(), prompt + logprobs, advantage)


def train(scenario):
    write_tasks(scenario.game, scenario.config)
    sizes = {"actor_rollout_ref.rollout.n": GROUP_SIZE, "data.max_response_length": MAX_REPLY_TOKENS}
    done = step(lambda ids, _: scenario.sample(ids), sizes)
    assert not done.errors
    return done.rows
