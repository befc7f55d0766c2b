//! Clients that are too many, or that do not read.

use std::io::Write;
use std::time::Duration;

use restante::Message;
use restante_beanstalk::{ServerOptions, tube_options};

use crate::support::{JOB_BYTES_MAX, Ours, eventually};

#[test]
fn a_client_past_the_limit_is_told_so_and_finds_room_later() {
    let ours = Ours::with(ServerOptions::new().max_connections(1), |_| {});
    let mut first = ours.connect();
    first.expect(&[("list-tube-used", "USING default")]);
    let mut second = ours.connect();
    assert_eq!([second.reply(), second.reply()], ["OUT_OF_MEMORY", ""]);
    first.expect(&[("quit", "")]);
    eventually(|| ours.server.connections() == 0);
    ours.connect().expect(&[("list-tube-used", "USING default")]);
}

#[test]
fn a_client_that_never_reads_is_not_read_from_and_holds_up_no_other_nor_a_stop() {
    let mut ours = Ours::start();
    let (mut deaf, mut other) = (ours.connect(), ours.connect());
    deaf.expect(&[(
        &format!("put 1 0 60 {JOB_BYTES_MAX}\r\n{}", "x".repeat(JOB_BYTES_MAX as usize)),
        "INSERTED 1",
    )]);
    deaf.0.get_ref().set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    assert!(deaf.0.get_mut().write_all(&b"peek 1\r\n".repeat(1 << 20)).is_err());
    assert!(other.figures("stats", "cmd-peek").parse::<u32>().unwrap() < 100);
    ours.stop();
    assert_eq!(other.reply(), "");
}

const RESERVES: [fn(u64) -> String; 2] = [|_| "reserve".to_owned(), |id| format!("reserve-job {id}")];

/// A server whose jobs are buried at their first failure. `bytes` gives their sizes by id.
fn with_jobs(count: u64, bytes: impl Fn(u64) -> u32) -> Ours {
    Ours::with(ServerOptions::new(), |store| {
        let tube = store.create_queue("default", tube_options().max_deliveries(1)).wait().unwrap();
        tube.send_batch((1..=count).map(|id| Message::new("x".repeat(bytes(id) as usize)))).wait().unwrap();
    })
}

#[test]
fn a_client_that_asks_for_many_large_jobs_and_does_not_read_gets_only_a_few() {
    const JOBS: u64 = 40;
    for command in RESERVES {
        let ours = with_jobs(JOBS, |id| if id == JOBS / 2 { 1 } else { 5 * JOB_BYTES_MAX });
        let (mut deaf, mut other) = (ours.connect(), ours.connect());
        deaf.send(&Vec::from_iter((1..=JOBS).map(command)).join("\r\n"));
        assert!(deaf.reply().starts_with("RESERVED 1 "));
        assert!(other.figures("stats", "current-jobs-reserved").parse::<u64>().unwrap() <= 6);
        assert!((2..=JOBS).all(|id| deaf.reply().starts_with(&format!("RESERVED {id} "))));
    }
}

#[test]
fn a_hang_up_fails_none_of_the_jobs_that_were_not_yet_on_their_way() {
    const JOBS: u64 = 250;
    for command in RESERVES {
        let ours = with_jobs(JOBS, |_| 4000);
        let (mut worker, mut other) = (ours.connect(), ours.connect());
        worker.0.get_ref().shutdown(std::net::Shutdown::Read).unwrap();
        worker.send(&Vec::from_iter((1..=JOBS).map(command)).join("\r\n"));
        // The ninth fills the buffer, and that cannot be written.
        other.await_figures("stats", "current-jobs-buried current-jobs-ready", "9 241");
    }
}

#[test]
fn a_waiting_client_that_keeps_sending_is_not_read_from() {
    let ours = Ours::start();
    let mut waiting = ours.connect();
    waiting.send("reserve");
    waiting.0.get_ref().set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    assert!(waiting.0.get_mut().write_all(&b"touch 9\r\n".repeat(1 << 20)).is_err());
    ours.connect().expect(&[("put 1 0 60 1\r\na", "INSERTED 1")]);
    assert_eq!([waiting.reply(), waiting.reply()], ["RESERVED 1 1\r\na", "NOT_FOUND"]);
}

#[test]
fn a_lone_client_that_is_served_in_place_and_never_pauses_lets_another_in() {
    let ours = Ours::with(ServerOptions::new().may_block(true), |_| {});
    let mut lone = ours.connect();
    lone.expect(&[("put 1 0 60 1\r\na", "INSERTED 1"), ("reserve", "RESERVED 1 1\r\na")]);
    let (mut input, mut output) =
        (lone.0.get_ref().try_clone().unwrap(), lone.0.get_ref().try_clone().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(move || while input.write_all(&b"release 1 1 0\r\nreserve\r\n".repeat(100)).is_ok() {});
        assert_eq!(lone.reply(), "RELEASED");
        scope.spawn(move || std::io::copy(&mut output, &mut std::io::sink()));
        ours.connect().expect(&[("put 2 0 60 1\r\nb", "INSERTED 2")]);
        lone.0.get_ref().shutdown(std::net::Shutdown::Both).unwrap();
    });
}

#[test]
fn a_hang_up_is_seen_behind_input_that_there_is_no_room_for() {
    let ours = Ours::start();
    let (mut worker, mut other) = (ours.connect(), ours.connect());
    worker.expect(&[("put 1 0 600 1\r\na", "INSERTED 1"), ("reserve", "RESERVED 1 1\r\na")]);
    worker.send(&format!("reserve\r\n{}", "x".repeat(100_000)));
    other.await_figures("stats", "current-waiting", "1");
    drop(worker);
    other.expect(&[("reserve", "RESERVED 1 1\r\na")]);
}
