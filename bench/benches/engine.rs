//! The engine on the real drive: cycles of several shapes, and the calls that should not depend on a backlog.
#![allow(missing_docs, clippy::unwrap_used)]

use bytes::Bytes;
use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use restante::{Delivery, Message, Queue, QueueOptions, Receive, Store};
use tempfile::TempDir;

type Shape = fn(Message) -> Message;

const BACKLOG: usize = 1_000_000;

fn fresh() -> (Store, Queue, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let queue = store.create_queue("bench", QueueOptions::new()).wait().unwrap();
    (store, queue, folder)
}

fn body(bytes: usize) -> Bytes {
    std::iter::repeat_with(|| fastrand::u8(..)).take(bytes).collect()
}

fn cycle(criterion: &mut Criterion) {
    let with_properties = |message: Message| {
        (0..10).fold(message.label("order"), |message, n| message.property(format!("key-{n}"), n))
    };
    let shapes: [(&str, usize, Shape); 5] = [
        ("plain", 1, |message| message),
        ("express", 1, Message::express),
        ("plain", 100, |message| message),
        ("random-priorities", 100, |message| message.priority(fastrand::u32(..))),
        ("ten-properties", 100, with_properties),
    ];
    let mut group = criterion.benchmark_group("engine/cycle");
    for (name, count, shape) in shapes {
        let (store, queue, _folder) = fresh();
        let (receiver, messages) =
            (queue.receiver("bench"), (0..count).map(|_| shape(Message::new(body(256)))).collect::<Vec<_>>());
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(BenchmarkId::new(name, count), |bencher| {
            let run = |messages| {
                queue.send_batch(messages).wait().unwrap();
                let deliveries = receiver.receive_batch(count, Receive::new()).wait().unwrap();
                store.complete_batch(deliveries.iter().map(Delivery::token)).wait().unwrap();
            };
            bencher.iter_batched(|| messages.clone(), run, BatchSize::PerIteration);
        });
        store.close().unwrap();
    }
}

fn behind_a_backlog(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("engine/backlog");
    for (name, priorities) in [("one-priority", 1), ("all-priorities", u32::MAX)] {
        let (store, queue, _folder) = fresh();
        let body = body(32);
        for _ in 0..BACKLOG / 1000 {
            let messages =
                (0..1000).map(|_| Message::new(body.clone()).priority(fastrand::u32(..priorities)));
            queue.send_batch(messages).wait().unwrap();
        }
        group.bench_function(BenchmarkId::new("peek-id", name), |bencher| {
            bencher.iter(|| queue.peek_id(fastrand::u64(1..=BACKLOG as u64)).wait().unwrap());
        });
        group.bench_function(BenchmarkId::new("stats", name), |bencher| {
            bencher.iter(|| queue.stats().wait().unwrap())
        });
        store.close().unwrap();
    }
}

fn open(criterion: &mut Criterion) {
    criterion.bench_function("engine/open-new-store", |bencher| {
        let open = |folder: TempDir| (Store::open(folder.path()).unwrap(), folder);
        bencher.iter_batched(|| tempfile::tempdir().unwrap(), open, BatchSize::PerIteration);
    });
}

criterion_group!(benches, cycle, behind_a_backlog, open);
criterion_main!(benches);
