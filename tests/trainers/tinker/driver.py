"""The cookbook's real `main`, with a stand-in for the hosted service."""

import asyncio
import os
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

os.environ["TINKER_TELEMETRY"] = "0"

import tinker
from tinker_cookbook.rl import train as cookbook

import turnhall.tinker
from tests.support.fake_endpoint import MODEL
from tests.trainers.conformance import MAX_REPLY_TOKENS, Trained

TAKES_SEVERAL_SEATS = True


class Done:
    """A finished future of Tinker's."""

    def __init__(self, value):
        self._value = value

    def result(self):
        return self._value

    def __await__(self):
        yield from ()
        return self._value


class Service:
    """Tinker's service, training and sampling clients in one. `script` takes prompt ids and gives a `Sampled`."""

    def __init__(self, script):
        self._script = script
        self.connections = 0
        # By sequence id: the prompt's ids and the reply's.
        self.sequences = {}
        # The datums of each call to forward_backward.
        self.batches = []

    def train(self, game, config, **options):
        usual = {"model_name": MODEL, "learning_rate": 1e-5, "log_path": "out", "max_steps": 1, "groups_per_batch": 1}
        with (
            mock.patch.object(tinker, "ServiceClient", self._connect),
            # It would fetch a price list from the web.
            mock.patch.object(cookbook, "fetch_model_pricing", lambda _: None),
            # It would replace pytest's handlers.
            mock.patch.object(cookbook.ml_log, "configure_logging_module"),
        ):
            work = turnhall.tinker.train(game, config, **usual | {"max_tokens": MAX_REPLY_TOKENS} | options)
            asyncio.run(asyncio.wait_for(work, 200))
        return self

    @property
    def trained(self):
        rows = []
        for datum in (datum for batch in self.batches for datum in batch):
            targets, logprobs, advantages = (
                datum.loss_fn_inputs[name].tolist() for name in ("target_tokens", "logprobs", "advantages")
            )
            ids = [*datum.model_input.to_ints(), targets[-1]]
            assert targets == ids[1:]
            # The service gets no mask: the loss counts whatever has an advantage. No script gives a logprob of 0.
            mask = [int(logprob != 0) for logprob in logprobs]
            advantage = advantages[mask.index(1)]
            assert advantages == [advantage * each for each in mask]
            rows.append(Trained(ids, [0, *mask], [0.0, *logprobs], advantage))
        return rows

    def _connect(self, **_):
        self.connections += 1
        return nullcontext(self)

    def _itself(self, *_, **__):
        return Done(self)

    create_lora_training_client = create_training_client_from_state = _itself
    create_training_client_from_state_with_optimizer = _itself
    create_sampling_client = save_weights_and_get_sampling_client = _itself

    def save_state(self, name, **_):
        return Done(SimpleNamespace(path=f"tinker://run/{name}"))

    save_weights_for_sampler = save_state

    async def sample(self, prompt, num_samples, sampling_params):
        sampled, name = self._script(prompt.to_ints()), f"sequence-{len(self.sequences)}"
        assert num_samples == 1 and sampled.ids[-1] in sampling_params.stop
        assert len(sampled.ids) <= sampling_params.max_tokens
        self.sequences[name] = (prompt.to_ints(), sampled.ids)
        reply = tinker.SampledSequence("stop", name, _tokens_list=sampled.ids, _logprobs_list=sampled.logprobs)
        return tinker.SampleResponse([reply])

    def forward_backward(self, datums, **_):
        self.batches.append(datums)
        return Done(SimpleNamespace(loss_fn_outputs=[{"logprobs": each.loss_fn_inputs["logprobs"]} for each in datums]))

    def optim_step(self, _):
        return Done(SimpleNamespace(metrics={}))


def train(scenario):
    return Service(scenario.sample).train(scenario.game, scenario.config).trained
