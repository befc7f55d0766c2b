"""A producer and three workers on greenstalk, while the server is killed and started again."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

import greenstalk

JOBS = 3000
WORKERS = 3

confirmed: dict[int, str] = {}
worked: dict[int, str] = {}
deleted: set[int] = set()


def serve(port: int) -> tuple["subprocess.Popen[str]", int]:
    server = subprocess.Popen([sys.argv[1], "serve", sys.argv[2], "-p", str(port)], stderr=subprocess.PIPE, text=True)
    assert server.stderr
    return server, int(server.stderr.readline().rsplit(":", 1)[1])


def reconnecting(port: int, work: Callable[[greenstalk.Client], None]) -> None:
    for _ in range(500):
        try:
            with greenstalk.Client(("127.0.0.1", port), use="mail", watch="mail") as client:
                return work(client)
        except ConnectionError:
            time.sleep(0.02)
    raise TimeoutError("the server has not come back")


def produce(client: greenstalk.Client) -> None:
    while len(confirmed) < JOBS:
        body = f"tâche {len(confirmed)}"
        confirmed[client.put(body, priority=len(confirmed) % 5)] = body


def consume(client: greenstalk.Client) -> None:
    while True:
        was_all_put = len(confirmed) == JOBS
        try:
            job = client.reserve(timeout=1)
        except greenstalk.TimedOutError:
            if was_all_put:
                return
            continue
        assert job.id not in deleted, f"job {job.id} is back"
        if job.id % 10 == 0 and client.stats_job(job)["releases"] == 0:
            client.release(job)
            continue
        worked[job.id] = str(job.body)
        client.delete(job)
        deleted.add(job.id)


def main() -> None:
    server, port = serve(0)
    try:
        with ThreadPoolExecutor(1 + WORKERS) as threads:
            clients = [threads.submit(reconnecting, port, work) for work in [produce] + [consume] * WORKERS]
            while len(deleted) < JOBS // 3 and not any(client.done() for client in clients):
                time.sleep(0.001)
            server.kill()
            server.wait()
            at_the_kill = len(deleted)
            server, _ = serve(port)
            for client in clients:
                client.result()
    finally:
        server.terminate()
    assert server.wait() == 0 and at_the_kill < JOBS
    assert confirmed.items() <= worked.items(), "a confirmed job was lost"
    print(f"greenstalk: all {len(confirmed)} confirmed jobs were worked; killed after {at_the_kill}")


main()
