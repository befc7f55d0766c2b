//! Envelopes and receipts, written out by `docs/format.md`.

use restante::{Envelope, Message, QueueOptions, Receipt, Refusal, TransferOptions, Verdict};

use crate::support::*;

/// A sender, stream 5, sequence number 6, id 7, and sent at 9.
const POSTMARK: &[u8] = b"sixteen bytes id\x05\x06\x07\x09";
/// In the order of their tags.
pub const REFUSALS: [Refusal; 17] = [
    Refusal::QueueNotFound,
    Refusal::QueueFull,
    Refusal::Paused,
    Refusal::Mismatch,
    Refusal::NotAllowed,
    Refusal::LimitExceeded,
    Refusal::StoreFull,
    Refusal::Aborted,
    Refusal::Failure,
    Refusal::Unmatched,
    Refusal::TooManyHops,
    Refusal::WrongMachine,
    Refusal::TooLate,
    Refusal::Expired,
    Refusal::Purged,
    Refusal::Rejected,
    Refusal::NumberReused,
];

/// To "orders" on "depot": "tea" with a label, priority 9 and a lock of a second.
pub fn letter(flags: u64) -> Vec<u8> {
    let (reach_by, expires_at) = (varint(BORN_MILLIS + 3_600_000), varint(u64::MAX));
    let terms = [&[9][..], &varint(flags), &varint(1000), &[0, 0]].concat();
    let (metadata, body) = (b"\x01\x01\x03cup\0\0\0\0\0\0\0", b"\x03tea");
    sealed(&[
        b"E\x01",
        POSTMARK,
        b"\x05depot\0\x06\x06orders",
        &reach_by,
        &expires_at,
        &terms,
        metadata,
        body,
    ])
}

#[test]
fn a_letter_is_accepted_and_answered_with_these_bytes() {
    let (folder, bytes) = (folder_with(&Files::new()), letter(1 << 7));
    let envelope = Envelope::from_bytes(&bytes).unwrap();
    assert_eq!((&envelope.sender(), envelope.id(), envelope.to_bytes()), (b"sixteen bytes id", 7, bytes));

    let store = soon_after().create(true).open(&folder).unwrap();
    store.set_transfer_options(TransferOptions::new().names(["depot"])).done();
    let orders = store.create_queue("orders", QueueOptions::new()).done();
    assert_eq!(store.accept([envelope]).done()[0].to_bytes(), sealed(&[b"R\x01", POSTMARK, &[0, 0]]));
    let expected = Message::new("tea").label("cup").priority(9).lock(SECOND).authenticated();
    assert_eq!(orders.peek().done().unwrap().to_message(), expected);
}

#[test]
fn thanks_have_these_bytes() {
    let bytes = sealed(&[b"E\x01", POSTMARK, b"\x05depot\x01\x08"]);
    let thanks = Envelope::from_bytes(&bytes).unwrap();
    assert_eq!((thanks.machine(), thanks.queue(), thanks.to_bytes()), ("depot", None, bytes));
}

#[test]
fn each_verdict_has_these_bytes() {
    let plain =
        [(Verdict::Accepted, vec![0, 0]), (Verdict::Later, vec![1, 0]), (Verdict::Received, vec![3, 1, 8])];
    let negative = (0..).zip(REFUSALS).flat_map(|(tag, refusal)| {
        [(Verdict::Refused(refusal), vec![2, tag, 0]), (Verdict::NotReceived(refusal), vec![4, tag, 1, 8])]
    });
    for (verdict, fields) in plain.into_iter().chain(negative) {
        let bytes = sealed(&[b"R\x01", POSTMARK, &fields]);
        let receipt = Receipt::from_bytes(&bytes).unwrap();
        assert_eq!((receipt.id(), receipt.verdict(), receipt.to_bytes()), (7, verdict, bytes));
    }
}
