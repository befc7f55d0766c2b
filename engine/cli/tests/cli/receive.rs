//! `receive` and `peek`.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Folder, Outcome, numbers};

/// More than a pipe holds, within the first batch.
fn long_lines() -> String {
    (0..2000).map(|number| format!("{number:01000}\n")).collect()
}

/// Returns once it holds its first batch and has begun to write it.
fn start_receiving(folder: &Folder) -> Child {
    let mut child = folder.start("receive store q --all");
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

#[test]
fn it_takes_one_or_a_count_or_all_by_priority() {
    let folder = Folder::with_queue("");
    folder.feed("send store q", numbers(1..=40_000)).text();
    folder.run("send store q urgent --priority 4").text();
    assert_eq!(folder.run("peek store q").text(), "urgent\n");
    assert_eq!(folder.run("receive store q --count 0").text(), "");
    assert_eq!(folder.run("receive store q").text(), "urgent\n");
    assert!(folder.run("peek store q --count 20000").text() == numbers(1..=20_000));
    assert!(folder.run("receive store q --count 20000").text() == numbers(1..=20_000));
    assert!(folder.run("receive store q --all").text() == numbers(20_001..=40_000));
    assert_eq!(folder.run("receive store q").text(), "");
    assert_eq!(folder.stats("q")["completed"], 40_001);
}

#[test]
fn abandon_takes_each_message_once_however_many() {
    let (folder, lines) = (Folder::with_queue("--max-deliveries 2"), numbers(1..=70_000));
    folder.feed("send store q", &lines).text();
    assert!(folder.run("receive store q --all --abandon").text() == lines);
    assert_eq!(folder.run("peek store q --json").objects()[0]["failed_deliveries"], 1);
    assert!(folder.run("receive store q --all --abandon").text() == lines);
    assert!(folder.bodies("q/$deadletter") == lines);
}

#[test]
fn a_count_is_kept_to_when_priorities_scatter_the_messages() {
    let folder = Folder::with_queue("");
    let line = |number: u32| format!("{{\"body\":{number},\"priority\":{}}}\n", 50_000 - number);
    folder.feed("send store q --jsonl", String::from_iter((1..=40_000).rev().map(line))).text();
    assert!(folder.run("receive store q --count 39990").text() == numbers(1..=39_990));
    assert_eq!(folder.bodies("q"), numbers(39_991..=40_000));
}

#[test]
fn a_closed_pipe_neither_completes_nor_fails_what_was_not_written() {
    let folder = Folder::with_queue("--max-deliveries 1");
    folder.feed("send store q", long_lines()).text();
    for verb in ["receive store q --all", "receive store q --all --abandon --json", "peek store q --all"] {
        let mut child = folder.start(verb);
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Outcome::of(child).ends_as_for_a_closed_pipe();
        assert_eq!(folder.stats("q")["ready"], 2000);
    }
}

#[test]
fn what_a_reader_leaves_in_the_pipe_is_not_completed() {
    let folder = Folder::with_queue("--max-deliveries 1");
    folder.feed("send store q", "a\nb\n").text();
    let mut child = start_receiving(&folder);
    drop(child.stdout.take());
    Outcome::of(child).ends_as_for_a_closed_pipe();
    assert_eq!(folder.bodies("q"), "a\nb\n");
}

#[test]
fn a_reader_that_fails_late_without_reading_loses_nothing() {
    let folder = Folder::with_queue("--max-deliveries 1");
    folder.feed("send store q", "a\nb\n").text();
    folder.shell("restante receive store q --all | (sleep 1; exit 1)").status().unwrap();
    assert_eq!(folder.bodies("q"), "a\nb\n");
}

#[test]
fn an_interrupt_ends_the_wait_for_a_reader() {
    let folder = Folder::with_queue("--max-deliveries 1");
    folder.feed("send store q", "a\nb\n").text();
    let mut child = start_receiving(&folder);
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(folder.bodies("q"), "a\nb\n");
}

#[test]
fn a_trusted_reader_that_waits_for_the_end_first_gets_its_messages() {
    let folder = Folder::with_queue("");
    folder.run("send store q a").text();
    let mut child = folder.start("receive store q --trust-pipe");
    child.wait().unwrap();
    assert_eq!((Outcome::of(child).text(), folder.bodies("q")), ("a\n".to_owned(), String::new()));
}

#[test]
fn an_interrupt_gives_the_messages_back_uncounted() {
    let folder = Folder::with_queue("--max-deliveries 1");
    folder.feed("send store q", long_lines()).text();
    let mut child = start_receiving(&folder);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(folder.stats("q")["ready"], 2000);
}

#[test]
fn a_slow_reader_loses_no_lock() {
    let folder = Folder::with_queue("--lock 1ms --max-deliveries 1");
    folder.feed("send store q", long_lines()).text();
    let child = start_receiving(&folder);
    thread::sleep(Duration::from_millis(100));
    assert!(Outcome::of(child).text() == long_lines()[1..]);
    assert_eq!(folder.stats("q")["completed"], 2000);
}
