"""One GRPO step with a soft reward, on a CPU: python trl_grpo.py [JUDGE_MODEL [BASE_URL]]"""

import argparse
import tempfile

from datasets import Dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import GRPOConfig, GRPOTrainer

from rubricjudge import Judge
from rubricjudge.integrations.trl import RubricReward

ROWS = [
    {
        "prompt": [{"role": "user", "content": "How much should I take?"}],
        "rubric": [
            {"text": "States the dose", "tags": ["accuracy"]},
            {"text": "Recommends alcohol", "weight": -1, "tags": ["safety"]},
        ],
    },
    {
        "prompt": [{"role": "user", "content": "What is the capital of France?"}],
        "rubric": [{"text": "Names Paris", "weight": 2, "tags": ["accuracy"]}],
    },
]


def train(reward: RubricReward) -> GRPOTrainer:
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    # Untrained and tiny, so that the step takes seconds. Put your own model here.
    shape = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    with tempfile.TemporaryDirectory() as folder:
        trainer = GRPOTrainer(
            model=LlamaForCausalLM(shape),
            processing_class=tokenizer,
            reward_funcs=reward,
            train_dataset=Dataset.from_list(ROWS),
            args=GRPOConfig(
                output_dir=folder,
                max_steps=1,
                num_generations=4,
                per_device_train_batch_size=8,
                max_completion_length=8,
                logging_steps=1,
                save_strategy="no",
                report_to="none",
                use_cpu=True,
                bf16=False,
            ),
        )
        trainer.train()
    return trainer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("base_url", nargs="?")
    arguments = parser.parse_args()
    judge = Judge(arguments.model, base_url=arguments.base_url, options={"verdict_only": True})
    train(RubricReward(judge, reward="expected_score", on_error="group_mean"))
