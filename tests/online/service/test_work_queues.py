import asyncio
import threading
import time

import pytest

from skewless.errors import ServiceError, StoreUnavailable
from skewless.online.service.api.work_queues import Lane, LookupLane
from skewless.online.service.encoding import Request, Response


def request(waited_s=0.0, body=b""):
    return Request("feed", {}, body, time.monotonic() - waited_s, deadline_ms=60_000)


def thread_of(lane, given, lasting_s=0.0):
    def handle(_):
        time.sleep(lasting_s)
        return Response(200, b"", note=threading.current_thread().name)

    return asyncio.run(lane.run(handle, given)).note


def test_only_small_and_quick_lookups_in_an_embedded_store_stay_on_the_event_loop():
    here, lane = threading.current_thread().name, LookupLane(1, 10, is_embedded=True)

    assert thread_of(LookupLane(1, 10, is_embedded=False), request()) != here
    assert thread_of(lane, request(body=bytes(100_000))) != here
    assert thread_of(lane, request(), lasting_s=0.15) == here
    assert thread_of(lane, request()) != here


def test_a_request_that_waited_past_the_deadline_is_shed_unless_the_store_is_to_blame():
    def fail(_):
        raise StoreUnavailable("down")

    lane = LookupLane(1, 10, is_embedded=True)
    with pytest.raises(ServiceError, match="overloaded") as shed:
        asyncio.run(lane.run(fail, request(waited_s=61)))
    assert shed.value.status == 429

    for waited_s in (0, 61):
        with pytest.raises(StoreUnavailable):
            asyncio.run(lane.run(fail, request(waited_s)))


def test_a_stop_answers_the_batch_under_way_and_refuses_those_that_wait():
    begun, release, applied = threading.Event(), threading.Event(), []

    def apply(given):
        begun.set()
        release.wait(60)
        applied.append(given.body)
        return Response(200, b"")

    async def stop_with_two_batches():
        lane = Lane("test", 1, 10)
        tasks = [asyncio.create_task(lane.run(apply, request(body=body))) for body in (b"1", b"2")]
        await asyncio.to_thread(begun.wait)
        for _ in range(2):  # Uvicorn cancels them, and then the event loop does.
            for task in tasks:
                task.cancel()
            await asyncio.sleep(0.01)
        release.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert [outcome.status for outcome in asyncio.run(stop_with_two_batches())] == [200, 503]
    assert applied == [b"1"]


def test_large_bodies_take_turns_and_do_not_hold_up_small_ones():
    small_is_done = threading.Event()

    def handle(given):
        if given.body:
            assert small_is_done.wait(60)
        small_is_done.set()
        return Response(200, b"", note=threading.current_thread().name)

    async def run():
        lane = Lane("test", 2, 10)
        return await asyncio.gather(*(lane.run(handle, request(body=body)) for body in bodies))

    bodies = [bytes(2 << 20)] * 3 + [b""]
    assert len({response.note for response in asyncio.run(run())[:3]}) == 1
