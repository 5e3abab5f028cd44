import threading
from dataclasses import replace

import numpy as np
import pytest

from geosam3d.core.buffers import recycled
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import one_ahead, parallel_map


@pytest.mark.parametrize("seed", range(5))
def test_unprojecting_undoes_projecting(seed):
    rng = np.random.default_rng(seed)
    camera = Camera.looking_at(*rng.normal(size=(3, 3)), 64, 48)
    camera = replace(camera, distortion=(rng.uniform(-0.1, 0.1), rng.uniform(-0.02, 0.02)))
    pixels, depth = rng.uniform(0, (64, 48), (100, 2)), rng.uniform(0.1, 9, 100)
    found = camera.project(camera.unproject(depth, pixels))
    np.testing.assert_allclose(found[0], pixels, atol=1e-3)
    np.testing.assert_allclose(found[1], depth)


def test_memory_is_reused_only_once_every_view_of_it_is_gone():
    corner = recycled(500, 700)[:2, :2]
    address = corner.ctypes.data
    assert not np.shares_memory(recycled(500, 700), corner)
    del corner
    assert recycled(500, 700).ctypes.data == address


def test_parallel_work_keeps_order_nests_and_passes_errors_on():
    results = []

    def nested():
        results.append(parallel_map(lambda a: sum(parallel_map(lambda b: a * b, range(5))), range(50)))

    threads = [threading.Thread(target=nested) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert results == [list(range(0, 500, 10))] * 4
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, range(-20, 20))


def test_one_ahead_keeps_the_order_works_in_the_background_and_passes_errors_on():
    begun = [threading.Event() for _ in range(4)]

    def inverse(number):
        begun[number].set()
        return 6 // (3 - number)

    results = one_ahead(inverse, range(4))
    assert next(results) == 2
    assert begun[1].wait(30)
    assert not begun[2].is_set()
    assert [next(results), next(results)] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert list(one_ahead(inverse, [])) == []
