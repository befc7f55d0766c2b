//! The log by itself: durable appends, reads by position, and replay.
#![allow(missing_docs, clippy::unwrap_used)]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use restante_wal::{Batch, Error, Log, Options, Position, RECORD_HEADER_BYTES};

const RECORD_BYTES: usize = 256;
const STORED_RECORDS: usize = 100_000;

fn batch_of(records: usize, bytes: usize) -> Batch {
    let mut batch = Batch::new();
    let mut payload = vec![0; bytes];
    for _ in 0..records {
        fastrand::fill(&mut payload);
        batch.push(&payload);
    }
    batch
}

fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("log/append");
    for (records, bytes) in [(1, RECORD_BYTES), (100, RECORD_BYTES), (16, 64 << 10)] {
        let folder = tempfile::tempdir().unwrap();
        let log = Options::new().recover(folder.path()).unwrap().finish().unwrap();
        let (batch, mut newest) = (batch_of(records, bytes), 1);
        group.throughput(Throughput::Bytes((records * bytes) as u64));
        group.bench_function(BenchmarkId::from_parameter(format!("{records}x{bytes}")), |bencher| {
            bencher.iter(|| {
                let end = log.append(&batch).unwrap().end;
                log.commit(end).wait().unwrap();
                if end.segment() > newest {
                    log.publish(&[], &[std::mem::replace(&mut newest, end.segment())]).unwrap();
                }
            });
        });
    }
}

fn fill(log: &Log) -> Vec<(Position, u32)> {
    let (batch, stride) = (batch_of(1000, RECORD_BYTES), (RECORD_BYTES + RECORD_HEADER_BYTES) as u32);
    let starts: Vec<_> = (0..STORED_RECORDS / 1000).map(|_| log.append(&batch).unwrap().start).collect();
    log.commit(log.end()).wait().unwrap();
    let records =
        |start: Position| (0..1000).map(move |index| (start.advanced(index * stride), RECORD_BYTES as u32));
    starts.into_iter().flat_map(records).collect()
}

fn read(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let log = Options::new().recover(folder.path()).unwrap().finish().unwrap();
    let (records, mut reader) = (fill(&log), log.reader());
    let mut group = criterion.benchmark_group("log/read");
    group.bench_function("one", |bencher| {
        bencher.iter(|| reader.read(records[fastrand::usize(..records.len())].0).unwrap())
    });
    for (name, step) in [("neighbours", 1), ("scattered", 100)] {
        let wanted: Vec<_> = records.iter().copied().step_by(step).take(1000).collect();
        group.throughput(Throughput::Elements(wanted.len() as u64));
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                reader.read_many(&wanted, |_, payload| assert_eq!(payload.unwrap().len(), RECORD_BYTES))
            });
        });
    }
    log.close().unwrap();
    group.throughput(Throughput::Elements(STORED_RECORDS as u64));
    group.bench_function("replay", |bencher| {
        bencher.iter(|| {
            let mut recovery = Options::new().recover(folder.path()).unwrap();
            let visit = |_, payload: &[u8]| {
                black_box(payload);
                Ok::<_, Error>(())
            };
            recovery.replay(Position::ZERO, visit).unwrap();
        });
    });
}

criterion_group!(benches, append, read);
criterion_main!(benches);
