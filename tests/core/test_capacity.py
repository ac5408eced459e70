import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatesift.core.capacity import GROWTH_VARIABLE, Capacity, Nodes
from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.pipelines.training import sizing
from hatesift.serve.settings import ServeSettings
from hatesift.serve.sizing import sized

UP = [{"Alive": True, "Resources": {"CPU": 4}}, {"Alive": False, "Resources": {"CPU": 64, "GPU": 8}}]
nodes = st.builds(Nodes, count=st.integers(1, 3), cpus=st.integers(1, 16), gpus=st.integers(0, 2))
clusters = st.lists(nodes, min_size=1, max_size=3).map(Capacity)


def test_only_nodes_that_are_up_count_unless_the_cluster_says_that_it_can_grow(monkeypatch):
    assert (Capacity.at_most(UP).cpus, Capacity.at_most(UP).gpus) == (4, 0)
    monkeypatch.setenv(GROWTH_VARIABLE, '[{"count": 8, "cpus": 16, "gpus": 1}]')
    assert (Capacity.at_most(UP).gpus, Capacity.now(UP).gpus) == (8, 0)
    monkeypatch.setenv(GROWTH_VARIABLE, '[{"cpu": 16}]')
    with pytest.raises(InputError, match=f"{GROWTH_VARIABLE}.*cpus"):
        Capacity.at_most(UP)


def test_no_process_spans_two_nodes_or_two_gpus():
    cluster = Capacity([Nodes(count=2, cpus=3, gpus=2)])
    assert [cluster.room_for(*size) for size in [(2, 0), (4, 0), (0, 0.6), (1, 0.2), (0, 3)]] == [2, 0, 4, 6, 0]


@given(clusters, st.integers(1, 12), st.booleans())
def test_training_workers_all_fit_or_are_refused(cluster, count, trials):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizing, "capacity", lambda: cluster)
        try:
            threads, gpus = sizing.worker_size(Recipe(text={"tuning": "full"}), count, trials=trials)
        except InputError:
            assert count > cluster.room_for(1, 1 if cluster.gpus else 0)
        else:
            assert threads >= 1 and bool(gpus) == bool(cluster.gpus) and cluster.room_for(threads, gpus) >= count


@given(clusters)
def test_by_default_a_replica_of_every_encoder_fits(cluster):
    settings = sized(ServeSettings(), cluster)
    assert cluster.room_for(settings.cpus, settings.gpus) >= 5 and bool(settings.gpus) == bool(cluster.gpus)
