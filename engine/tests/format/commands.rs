//! The commands of a driven store, written out by `docs/format.md`.

use std::time::Duration;

use restante::driven::{CallId, Command, Operations};
use restante::{
    DeadLetterReason, Filter, Message, QueueOptions, Receive, Redrive, Retention, Settlement, Token,
    Transactions, Unmatched, WhenFull,
};

use crate::support::*;
use crate::transfer::REFUSALS;

const TOKEN: &[u8] = &[4, 5, 6, 7];
const OPTIONS: &[u8] = &[
    10, 1, 11, 12, 13, // The lock, max deliveries and the back-offs.
    1, 1, 14, 0, 1, 15, // Order by id, time to live, discard expired and the duplicate window.
    2, 1, 0, 1, 1, 1, b't', // Transactions, the two requirements, sessions and forwarding.
    2, 0, 1, 16, 1, 17, 1, // Unmatched, skip full, the quotas and when full.
    0, 1, 18, 0, 0, 1, 19, // The journal, and the retentions.
];

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn token() -> Token {
    Token::from_bytes([4_u64, 5, 6, 7].map(u64::to_le_bytes).as_flattened().try_into().unwrap())
}

fn options() -> QueueOptions {
    (QueueOptions::new().lock(millis(10)).max_deliveries(11).backoff(millis(12)).max_backoff(millis(13)))
        .order_by_id(true)
        .ttl(millis(14))
        .duplicate_window(millis(15))
        .transactions(Transactions::Forbidden)
        .require_authenticated(true)
        .sessions(true)
        .forward_to("t")
        .unmatched(Unmatched::Discard)
        .max_messages(16)
        .max_bytes(17)
        .when_full(WhenFull::DiscardOldest)
        .journal_retention(Retention::new().max_age(millis(18)))
        .dead_letter_retention(Retention::new().max_bytes(19))
}

/// The order lies between the version, and the absent name and call id.
#[track_caller]
fn assert_order(command: Command, order: &[&[u8]]) {
    assert_eq!(command.to_bytes(), [&[1][..], &order.concat(), &[0, 0]].concat());
}

#[test]
fn a_name_and_a_call_id_have_these_bytes() {
    let command = Command::tick().acting_as("ann").once(CallId::new(0x0102, 3));
    assert_eq!(command.to_bytes(), [&b"\x01\0\x01\x03ann\x01\x02\x01"[..], &[0; 14], &[3]].concat());
}

#[test]
fn sends_receives_and_commits_have_these_bytes() {
    let (queues, receive) = (["q".to_owned()], Receive::new().max_bytes(20).lock(millis(30)));
    let timed = Message::new("b").priority(9).encrypted().lock(millis(1)).ttl(millis(2)).delay(millis(3));
    let described = Message::new("").reply_to("r").header("h").property("n", -2);
    let metadata = b"\x01\0\0\0\x01\x01r\0\0\x01\x01h\x01\x01n\x01\x03";
    let messages: [&[u8]; 4] =
        [b"\x01\x01q\x02", b"\x09\x80\x02\x01\x02\x02\x03\0\x01b\x03\0\0\0\0", metadata, b"\0"];
    assert_order(Command::send("q", [timed, described]), &messages);
    assert_order(Command::receive(&queues, 8, 9, receive), &[b"\x02\x01\x01q", &[8, 0, 9, 20, 30, 0]]);
    assert_order(
        Command::receive_id("q", 8, 7, receive.force()),
        &[b"\x02\x01\x01q", &[8, 1, 7, 1, 20, 30, 1]],
    );

    let mut operations = Operations::new();
    operations.send("q", Message::new("b"));
    operations.complete(token());
    operations.delete("k");
    operations.compare_and_set("k", Some(b"a"), Some(b"b"));
    let changes = b"\x02\x01k\0\0\x02\x01k\x01\x01\x01a\x01\x01b";
    assert_order(
        Command::commit(operations),
        &[b"\x07\x04\0\x01q\x03\0\0\0\0\0\x01b\x01", TOKEN, &[0, 0], changes],
    );
}

#[test]
fn what_ends_or_renews_a_lock_has_these_bytes() {
    let settlements: [(_, &[u8]); 5] = [
        (Settlement::complete(), &[0, 0]),
        (
            Settlement::abandon().priority(8).delay(millis(9)).note("n"),
            b"\x01\x01\x01\x08\x01\x09\x01\x01n\0\0",
        ),
        (Settlement::release(), &[2, 0]),
        (Settlement::dead_letter("r", "d"), b"\x03\x01\0\0\0\x01r\x01d"),
        (Settlement::defer(), &[4, 0]),
    ];
    for (settlement, bytes) in settlements {
        assert_order(Command::settle([token()], settlement), &[&[3, 1], TOKEN, bytes]);
    }
    assert_order(Command::renew([token()]), &[&[4, 1], TOKEN]);
    assert_order(Command::undo_receive([token()]), &[&[5, 1], TOKEN, &[0]]);
    assert_order(Command::abort([token()]), &[&[5, 1], TOKEN, &[1]]);
    assert_order(Command::close_receiver(&["q".to_owned()], 8), &[b"\x06\x01\x01q\x01\x08\0"]);
    assert_order(Command::drop_receiver(&[], None), &[&[6, 0, 0, 1]]);
}

#[test]
fn what_manages_a_queue_has_these_bytes() {
    assert_order(Command::create_queue("q", options()), &[b"\x08\x01q", OPTIONS]);
    assert_order(Command::create_topic("t", options()), &[b"\x09\x01t", OPTIONS]);
    let filter = Filter::sql("x = 1").ok();
    assert_order(Command::subscribe("t", "s", filter, options()), &[b"\x0A\x01t\x01s\x01\x05x = 1", OPTIONS]);
    assert_order(Command::set_options("q", options()), &[b"\x0B\x01q", OPTIONS]);
    assert_order(Command::pause_sends("q", millis(5)), &[b"\x0C\x01q\x05"]);
    assert_order(Command::pause_deliveries("q", Duration::MAX), &[b"\x0D\x01q", &varint(u64::MAX)]);
    assert_order(Command::purge("q"), &[b"\x0E\x01q"]);
    assert_order(Command::delete("q"), &[b"\x0F\x01q\0"]);
    assert_order(Command::delete_if_empty("q"), &[b"\x0F\x01q\x01"]);
    assert_order(Command::remove("q", 7), &[b"\x10\x01q\x07"]);
    assert_order(Command::make_ready("q", 7), &[b"\x11\x01q\x07"]);
}

#[test]
fn a_redrive_has_these_bytes_for_each_reason() {
    let reasons = [
        (DeadLetterReason::MaxDeliveries, vec![0]),
        (DeadLetterReason::Rejected("r".to_owned()), b"\x01\x01r".to_vec()),
        (DeadLetterReason::Expired, vec![2]),
        (DeadLetterReason::Unmatched, vec![3]),
        (DeadLetterReason::FilterFailed, vec![4]),
        (DeadLetterReason::Refused(REFUSALS[3]), vec![5, 3]),
        (DeadLetterReason::NotReached, vec![6]),
        (DeadLetterReason::Unconfirmed, vec![7]),
        (DeadLetterReason::Salvaged, vec![8]),
    ];
    for (reason, bytes) in reasons {
        let redrive = Redrive::id(7).first(2).reason(reason).to("t");
        assert_order(
            Command::redrive("q", redrive),
            &[b"\x12\x01q\x01\x02\x01\x07\x01", &bytes, b"\x01\x01t"],
        );
    }
}

#[test]
fn a_repeat_has_the_fingerprint_of_its_call() {
    for (command, fingerprint) in [
        (Command::receive(&[], 1, 1, Receive::new()), 0),
        (Command::commit(Operations::new()), 1),
        (Command::send("q", [Message::new("a"), Message::new("b")]), crc32c::crc32c(b"qab")),
        (Command::purge("q"), crc32c::crc32c(b"\x0E\x01q")),
    ] {
        assert_order(command.only_as_repeat(), &[&[19], &varint(fingerprint.into())]);
    }
}
