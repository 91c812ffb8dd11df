import inspect
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import random_graph, random_planes, random_topology

from neurobgs import UserError
from neurobgs.engine import kernels, reference, vectors
from neurobgs.engine.engine import Engine
from neurobgs.graph import Graph, Layer, unpack_train
from neurobgs.topology import INPUT, LayerSpec, Topology


def chain(steps, *layers):
    """1×1 layers of (weights [out, in], biases, threshold, initial) on one plane."""
    names = [INPUT] + [f"layer{index}" for index in range(len(layers))]
    built = tuple(
        Layer(
            LayerSpec(name, (source,), len(bias), 1),
            np.array(weight, np.int8)[..., None, None],
            np.array(bias, np.int32),
            *neuron,
        )
        for source, name, (weight, bias, *neuron) in zip(names, names[1:], layers, strict=False)
    )
    return Graph(Topology(("grey",), tuple(layer.spec for layer in built), steps), built, 1.0)


def assert_same_as_reference(engine, planes):
    logits, trains = reference.run(engine.graph, planes)
    found = engine.trains(planes)
    assert found.keys() == trains.keys()
    for name in trains:
        np.testing.assert_array_equal(found[name], trains[name], err_msg=name)
    np.testing.assert_array_equal(engine.logits(planes), logits)


def test_spike_train_worked_by_hand():
    # First neuron: 2·3 + 1 = 7 a step against 10, from 2: 9, 16→6, 13→3, 10→0 (a tie fires).
    # Second: 6 a spike and −1 a step against 8: −1, 4, 9→1, 6.  Readout: 5·1 + 4·(−2).
    graph = chain(4, ([[2]], [1], 10, 2), ([[6]], [-1], 8, 0), ([[5]], [-2]))
    planes = np.full((1, 1, 1), 3, np.int8)
    engine = Engine(graph)
    for logits, trains in (
        reference.run(graph, planes),
        (engine.logits(planes), engine.trains(planes)),
    ):
        assert unpack_train(trains["layer0"], 4).ravel().tolist() == [0, 1, 1, 1]
        assert unpack_train(trains["layer1"], 4).ravel().tolist() == [0, 0, 1, 0]
        assert logits.item() == -3


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_match_the_reference(seed):
    rng = np.random.default_rng(seed)
    engine = Engine(random_graph(rng))
    planes = random_planes(rng, engine.graph)
    # The second frame reuses the first one's buffers; the third has another size.
    for frame in (planes, planes[:, ::-1, ::-1], random_planes(rng, engine.graph)):
        assert_same_as_reference(engine, frame)


@pytest.mark.parametrize("seed", range(8))
def test_bands_on_threads_join_up(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, random_topology(rng, steps=(4,)))
    assert_same_as_reference(Engine(graph, threads=3), random_planes(rng, graph, (301, 13)))


def test_moving_between_one_thread_and_several_changes_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    engine = Engine(random_graph(rng, random_topology(rng, steps=(4,))), threads=2)
    for seconds in (-1, 1e9, -1, 1e9):
        monkeypatch.setattr("neurobgs.engine.engine.WORTH_SHARING_SECONDS", seconds)
        assert_same_as_reference(engine, random_planes(rng, engine.graph, (200, 13)))


@pytest.mark.parametrize("seed", range(4))
def test_unusual_strides_and_wide_layers(seed):
    layers = (
        LayerSpec("wide", (INPUT,), 70, 5, stride=3, pool=2),
        LayerSpec("pooled", ("wide",), 5, 3, stride=2, pool=2),
        LayerSpec("fourfold", ("pooled",), 70, 6, stride=4, transposed=True),
        LayerSpec("same", ("fourfold", "wide"), 5, 3, transposed=True),
        LayerSpec("readout", ("same",), 2, 8, stride=6, transposed=True),
    )
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, Topology(("a", "b", "c", "d"), layers, 4))
    assert_same_as_reference(Engine(graph, threads=2), random_planes(rng, graph, (200, 50)))


def test_the_most_steps():
    rng = np.random.default_rng(0)
    graph = random_graph(rng, random_topology(rng, steps=(32,)), style="ties")
    assert_same_as_reference(Engine(graph), random_planes(rng, graph))


@pytest.mark.parametrize("inputs", [258, 259])
def test_currents_either_side_of_the_int16_limit(inputs):
    always = ([[1]] * inputs, [0] * inputs, 1, 0)
    graph = chain(4, always, ([[127] * inputs], [0], 127 * inputs, 0), ([[1]], [0]))
    assert Engine(graph).logits(np.ones((1, 1, 1), np.int8)).item() == 4


def test_engines_in_threads_give_what_they_give_alone():
    rng = np.random.default_rng(1)
    graph = random_graph(rng, random_topology(rng, steps=(4,)))
    frames = [random_planes(rng, graph, (200, 40)) for _ in range(8)]
    alone = [Engine(graph, 1).logits(planes) for planes in frames]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda planes: Engine(graph, 2).logits(planes), frames))
    np.testing.assert_array_equal(together, alone)


def test_cached_kernels_cannot_outlive_an_edit_to_the_vector_operations():
    assert zlib.crc32(inspect.getsource(vectors).encode()) == kernels.VECTORS_CHECKSUM


def test_wrong_planes_are_refused():
    engine = Engine(chain(4, ([[1]], [0]), ([[1]], [0])))
    with pytest.raises(UserError, match="1 int8 planes"):
        engine.logits(np.zeros((2, 4, 4), np.int8))


def test_a_graph_whose_membrane_could_pass_2_to_the_24_is_refused():
    chain(4, ([[1]], [2**22 - 129]), ([[1]], [0]))
    with pytest.raises(UserError, match="past 2\\^24"):
        chain(4, ([[1]], [2**22 - 128]), ([[1]], [0]))
