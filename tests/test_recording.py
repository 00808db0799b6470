"""Under compiling, exporting, tracing and `torch.func`, on a graph that otherwise goes to the kernels."""

import pytest
import torch
from helpers import assert_close, oracle_scores, random_graph, random_triples
from torch.fx.experimental.proxy_tensor import make_fx

from pykeen_transa import TransA, adapting
from pykeen_transa.ops.dispatch import MIN_ENTITIES

GRAPH = random_graph(entities=MIN_ENTITIES)
EXAMPLE, OTHER = (random_triples(6, MIN_ENTITIES, 4, seed) for seed in (1, 2))


class AllMethods(torch.nn.Module):
    """Scores each triple four times, once by each method."""

    def __init__(self, form):
        super().__init__()
        self.model = TransA(triples_factory=GRAPH, embedding_dim=5, metric_form=form, irreflexive=True, random_seed=0)
        noise = torch.rand_like(self.model.metric_weights)
        self.model.metric_weights.copy_(noise + noise.mT if form == "full" else noise)

    def forward(self, triples):
        heads = self.model.score_h(triples[:, 1:]).gather(1, triples[:, :1])
        relations = self.model.score_r(triples[:, ::2]).gather(1, triples[:, 1:2])
        tails = self.model.score_t(triples[:, :2]).gather(1, triples[:, 2:])
        return torch.cat([self.model.score_hrt(triples), heads, relations, tails], dim=1)

    def expected(self, triples):
        return oracle_scores(self.model, triples)[:, None].expand(-1, 4)


def export(module):
    batch = torch.export.Dim("batch", min=2, max=100)
    return torch.export.export(module, (EXAMPLE,), dynamic_shapes=({0: batch},)).module()


RECORDERS = {
    "compile": lambda module: torch.compile(module, backend="eager", fullgraph=True),
    "export": export,
    "make_fx": lambda module: make_fx(module)(EXAMPLE[:5]),
    "vmap": lambda module: lambda triples: torch.vmap(module)(triples[:, None])[:, 0],
}


@pytest.mark.parametrize(("form", "recorder"), [*(("full", name) for name in RECORDERS), ("diagonal", "make_fx")])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_recorded_model_scores_other_triples(form, recorder):
    module = AllMethods(form).eval()
    with torch.no_grad():
        assert_close(RECORDERS[recorder](module)(OTHER[:5]), module.expected(OTHER[:5]))


def test_functional_gradients():
    module = AllMethods("full")
    parameters = dict(module.named_parameters())
    gradients = torch.func.grad(lambda given: torch.func.functional_call(module, given, OTHER).sum())(parameters)
    module(OTHER).sum().backward()
    for name, parameter in parameters.items():
        assert_close(gradients[name], parameter.grad)


def test_a_compiled_step_adapts_the_matrices_as_a_plain_one_does():
    plain, recorded = AllMethods("full").model, AllMethods("full").model
    compiled = torch.compile(recorded.score_hrt, backend="aot_eager", fullgraph=True)
    for model, score in ((plain, plain.score_hrt), (recorded, compiled)):
        with adapting(model, GRAPH):
            (score(OTHER) - score(EXAMPLE)).sum().backward()
    assert not torch.equal(recorded.metric_weights, AllMethods("full").model.metric_weights)
    assert_close(recorded.metric_weights, plain.metric_weights)
    assert_close(recorded.entity_vectors.grad, plain.entity_vectors.grad)


def test_a_compiled_loop_that_would_never_adapt_is_refused():
    model = AllMethods("full").model
    score, optimizer = torch.compile(model.score_hrt, backend="eager"), torch.optim.SGD(model.parameters(), lr=0.1)

    def epoch():
        for _ in range(3):
            score(OTHER).sum().backward()
            optimizer.step()
            model.post_parameter_update()

    with pytest.raises(RuntimeError, match="would never adapt"):
        epoch()
