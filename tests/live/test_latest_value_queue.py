from rmvit.live.latest_value_queue import LatestValueQueue


def test_get_returns_only_the_latest_item():
    queue = LatestValueQueue()
    for item in "abc":
        queue.put(item)
    assert (queue.get(), queue.get(0), queue.dropped_count) == ("c", None, 2)


def test_closed_queue_returns_its_pending_item_then_none():
    queue = LatestValueQueue()
    queue.put("a")
    queue.close()
    assert (queue.get(), queue.get()) == ("a", None)
