"""For `accelerate launch`: each rank trains, and saves what entered its loss and the weights that it ends with."""

import json
from pathlib import Path

from examples import kuhn_poker
from tests.trainers.trl.driver import Watched, arguments, by_length

args = arguments(max_steps=2, num_generations=3, per_device_train_batch_size=1, gradient_accumulation_steps=3)
trainer = Watched("tiny", kuhn_poker.SPEC, {"env": {"opponent_models": "random"}}, args=args, reward=by_length)
trainer.train()
weights = [parameter.sum().item() for parameter in trainer.model.parameters()]
saved = {"rows": [row.ids for row in trainer.trained if any(row.mask)], "weights": weights}
Path(f"rank{trainer.accelerator.process_index}.json").write_text(json.dumps(saved))
