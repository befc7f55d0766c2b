//! A batch before it is appended.

use restante_wal::Batch;

use crate::support::*;

fn batch_of<'a>(payloads: impl IntoIterator<Item = &'a Vec<u8>>) -> Batch {
    let mut batch = Batch::new();
    payloads.into_iter().for_each(|payload| batch.push(payload));
    batch
}

#[test]
fn any_choice_of_records_can_be_retained() {
    let payloads = [0, 1, 5000, 0, 70].map(|bytes| payload(bytes as u64, bytes));
    for choice in 0..1 << payloads.len() {
        let is_kept = |index: usize| choice >> index & 1 == 1;
        let kept =
            Vec::from_iter((0..payloads.len()).filter(|index| is_kept(*index)).map(|index| &payloads[index]));
        let mut batch = batch_of(&payloads);
        batch.retain(is_kept);
        assert!(Vec::from_iter(batch.payloads()) == kept);
        assert!(batch.as_bytes() == batch_of(kept).as_bytes());
    }
}
