//! The byte forms of envelopes and receipts.

use crate::support::*;

/// An envelope with a message, its two receipts, and the thanks.
fn samples(pair: &Pair) -> (Vec<Envelope>, Vec<Receipt>) {
    pair.commit("orders", message("a").ttl(DAY).property("n", 1.5).session_id("s").message_id("m"));
    let envelopes = pair.envelopes();
    let first = pair.accept(&envelopes);
    drain(&pair.orders());
    let second = pair.second_receipts();
    ([envelopes, pair.acknowledge(&second)].concat(), [first, second].concat())
}

fn all_bytes(pair: &Pair) -> Vec<Vec<u8>> {
    let (envelopes, receipts) = samples(pair);
    envelopes.iter().map(Envelope::to_bytes).chain(receipts.iter().map(Receipt::to_bytes)).collect()
}

#[track_caller]
fn assert_bad(bytes: &[u8]) {
    assert!(matches!(Envelope::from_bytes(bytes), Err(Error::BadTransfer { .. })), "{bytes:?}");
    assert!(matches!(Receipt::from_bytes(bytes), Err(Error::BadTransfer { .. })), "{bytes:?}");
}

#[test]
fn bytes_give_back_what_they_were_made_of_and_nothing_else() {
    let (envelopes, receipts) = samples(&Pair::new(Way::Plain));
    assert_eq!((envelopes.len(), receipts.len()), (2, 2));
    for (envelope, receipt) in envelopes.iter().zip(&receipts) {
        assert_eq!(&Envelope::from_bytes(&envelope.to_bytes()).unwrap(), envelope);
        assert_eq!(&Receipt::from_bytes(&receipt.to_bytes()).unwrap(), receipt);
        assert!(Envelope::from_bytes(&receipt.to_bytes()).is_err());
        assert!(Receipt::from_bytes(&envelope.to_bytes()).is_err());
    }
}

#[test]
fn bytes_that_are_cut_short_extended_or_changed_are_refused() {
    for bytes in all_bytes(&Pair::new(Way::Plain)) {
        (0..bytes.len()).for_each(|length| assert_bad(&bytes[..length]));
        assert_bad(&[&bytes[..], &[0]].concat());
        for bit in 0..bytes.len() * 8 {
            let mut changed = bytes.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_bad(&changed);
        }
    }
}

#[test]
fn nonsense_with_a_right_checksum_harms_neither_store() {
    let mut pair = Pair::new(Way::PowerCut);
    let (samples, mut chance) = (all_bytes(&pair), fastrand::Rng::with_seed(0));
    for round in 0..6000 {
        let sample = &samples[[0, 0, 0, 1, 2, 3][round % 6]];
        let mut bytes = sample[..sample.len() - 4].to_vec();
        // Past the kind, the version and the sender, to the fields that are acted on.
        for _ in 0..chance.usize(1..4) {
            let at = chance.usize(18..bytes.len());
            match chance.u8(..4) {
                0 => drop(bytes.splice(at..=at, [0xff; 9].into_iter().chain([1]))),
                _ => bytes[at] = chance.u8(..) >> chance.u8(..8),
            }
        }
        bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
        if let Ok(envelope) = Envelope::from_bytes(&bytes) {
            pair.depot.store.accept([envelope]).wait().unwrap();
            pair.depot.tick();
        } else if let Ok(receipt) = Receipt::from_bytes(&bytes) {
            pair.shop.store.acknowledge([receipt]).wait().unwrap();
        }
    }
    pair.interrupt();
    browse(&pair.orders()).unwrap();
    check_accounts(&pair.shop.store);
    check_accounts(&pair.depot.store);
}
