import asyncio
import threading
import time
from functools import partial

import pytest

from skewless.errors import ServiceError, StoreUnavailable
from skewless.online.service.api.call_context import CallContext
from skewless.online.service.api.work_queues import LookupQueue, WorkQueue


def call(waited_s=0.0, body_bytes=0):
    received_s = time.monotonic() - waited_s
    return CallContext("feed", body_bytes, received_s, deadline_s=received_s + 60)


def thread_of(queue, context, lasting_s=0.0):
    def work():
        time.sleep(lasting_s)
        return threading.current_thread().name

    return asyncio.run(queue.run(work, context))


def test_only_small_and_quick_lookups_in_an_embedded_store_stay_on_the_event_loop():
    here, queue = threading.current_thread().name, LookupQueue(1, 10, is_embedded=True)

    assert thread_of(LookupQueue(1, 10, is_embedded=False), call()) != here
    assert thread_of(queue, call(body_bytes=100_000)) != here
    assert thread_of(queue, call(), lasting_s=0.15) == here
    assert thread_of(queue, call()) != here


def test_a_request_that_waited_past_the_deadline_is_shed_unless_the_store_is_to_blame():
    def fail():
        raise StoreUnavailable("down")

    queue = LookupQueue(1, 10, is_embedded=True)
    with pytest.raises(ServiceError, match="overloaded") as shed:
        asyncio.run(queue.run(fail, call(waited_s=61)))
    assert shed.value.status == 429

    for waited_s in (0, 61):
        with pytest.raises(StoreUnavailable):
            asyncio.run(queue.run(fail, call(waited_s)))


def test_a_stop_answers_the_batch_under_way_and_refuses_those_that_wait():
    begun, release, applied = threading.Event(), threading.Event(), []

    def apply(batch):
        begun.set()
        release.wait(60)
        applied.append(batch)
        return "applied"

    async def stop_with_two_batches():
        queue = WorkQueue("test", 1, 10)
        tasks = [asyncio.create_task(queue.run(partial(apply, batch), call())) for batch in (b"1", b"2")]
        await asyncio.to_thread(begun.wait)
        for _ in range(2):  # Uvicorn cancels them, and then the event loop does.
            for task in tasks:
                task.cancel()
            await asyncio.sleep(0.01)
        release.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    first, second = asyncio.run(stop_with_two_batches())
    assert (first, second.status) == ("applied", 503)
    assert applied == [b"1"]


def test_large_bodies_take_turns_and_do_not_hold_up_small_ones():
    small_is_done = threading.Event()

    def handle(size):
        if size:
            assert small_is_done.wait(60)
        small_is_done.set()
        return threading.current_thread().name

    async def run():
        queue = WorkQueue("test", 2, 10)
        return await asyncio.gather(
            *(queue.run(partial(handle, size), call(body_bytes=size)) for size in sizes)
        )

    sizes = [2 << 20] * 3 + [0]
    assert len(set(asyncio.run(run())[:3])) == 1
