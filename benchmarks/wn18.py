"""Train TransA on WN18 through PyKEEN's pipeline, and print its filtered test metrics and the time."""

import argparse
from pathlib import Path

from graphs import Graph
from pykeen.pipeline import PipelineResult, pipeline


def train(graph: Graph, dim: int = 50, epochs: int = 50, seed: int = 0) -> PipelineResult:
    dataset = graph.load()
    return pipeline(
        training=dataset.training,
        validation=dataset.validation,
        testing=dataset.testing,
        model="TransA",
        model_kwargs={"embedding_dim": dim, "entity_constrainer": None, "sparse": True},
        loss="NSSA",
        loss_kwargs={"margin": 6},
        negative_sampler="mixed",
        negative_sampler_kwargs={"num_negs_per_pos": 8, "loops": 0.02},
        optimizer="Adagrad",
        optimizer_kwargs={"lr": 0.3},
        training_kwargs={"num_epochs": epochs, "batch_size": 2048},
        evaluator="TransA",
        random_seed=seed,
        device="cpu",
        use_tqdm=False,
    )


def describe(result: PipelineResult) -> str:
    return (
        f"Hits@10 {result.get_metric('hits@10'):.3f}, MRR {result.get_metric('mrr'):.3f}, "
        f"mean rank {result.get_metric('mr'):.0f}; {result.train_seconds:.0f} s to train, "
        f"{result.evaluate_seconds:.1f} s to rank"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds wn18/train.tsv.gz and so on")
    print(describe(train(Graph("wn18", parser.parse_args().data))))
