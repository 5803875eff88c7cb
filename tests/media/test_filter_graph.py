import gc

import av
from support import make_quadrants, write_video

import rmvit


def test_graphs_are_freed_without_garbage_collection():
    def count_graphs():
        return sum(type(instance) is av.filter.Graph for instance in gc.get_objects())

    write_video("long.mp4", [make_quadrants()] * 12)
    write_video("short.mp4", [make_quadrants()] * 2)
    gc.collect()
    gc.disable()  # as in a long stream, which never triggers a full collection
    try:
        before = count_graphs()
        rmvit.convert("long.mp4", "out.mp4", background="short.mp4")
        assert count_graphs() == before
    finally:
        gc.enable()
