"""Train SmolLM2-135M on Diplomacy with TRL, on a CPU and with no server. It needs the `trl` extra."""

from pathlib import Path

from peft import LoraConfig
from trl import GRPOConfig

from turnhall.trl import GRPOTrainer

# One year, from a short menu of orders, since so small a model cannot read a board.
env = {"opponent_models": "random", "max_game_turns": 1, "prompts_dir": Path(__file__).with_name("demo_prompts")}
args = GRPOConfig(
    "runs/trl",
    max_steps=3,
    num_generations=4,
    per_device_train_batch_size=4,
    max_completion_length=24,
    learning_rate=1e-4,
    logging_steps=1,
    use_cpu=True,
    bf16=False,
    gradient_checkpointing=False,
    model_init_kwargs={"dtype": "float32"},
    report_to="none",
)
model = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRPOTrainer(model, "diplomacy", {"env": env}, args=args, peft_config=LoraConfig(task_type="CAUSAL_LM")).train()
