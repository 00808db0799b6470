"""Train TransA on several CPU processes or GPUs, and print its filtered test MRR."""

import argparse
from pathlib import Path

import pytorch_lightning
import torch

from pykeen_transa import TransAEvaluator
from pykeen_transa.plugin.lightning import ShardedSLCWA, TransALightningCallback


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="Kinships")
    parser.add_argument("--devices", type=int, default=2, help="how many processes")
    parser.add_argument("--accelerator", default="cpu", help="cpu or gpu")
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--batch-size", type=int, default=1024, help="over all processes together")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="where to save the model's state dict")
    options = parser.parse_args()

    module = ShardedSLCWA(
        dataset=options.dataset,
        model="TransA",
        model_kwargs={
            "loss": "NSSA",
            "loss_kwargs": {"margin": 4},
            "entity_constrainer": None,
            "random_seed": options.seed,
        },
        negative_sampler_kwargs={"num_negs_per_pos": 8},
        batch_size=options.batch_size // options.devices,
        learning_rate=0.02,
    )
    trainer = pytorch_lightning.Trainer(
        accelerator=options.accelerator,
        devices=options.devices,
        strategy="ddp" if options.devices > 1 else "auto",
        callbacks=[TransALightningCallback()],
        max_epochs=options.epochs,
        limit_val_batches=0,
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(module)

    if trainer.is_global_zero:
        dataset = module.dataset
        known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
        results = TransAEvaluator().evaluate(
            module.model, dataset.testing.mapped_triples, additional_filter_triples=known
        )
        print(f"Test MRR {results.get_metric('mrr'):.3f}")
        if options.output:
            torch.save(module.model.state_dict(), options.output)


if __name__ == "__main__":
    main()
