//! Random message bodies, and a check of what comes back that costs a few nanoseconds a body.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::contestants::{Batch, Client};

/// A body has a random word at its start and a seal at its end.
pub const BODY_BYTES_MIN: usize = 16;

/// Bodies are made ahead and sent over and over, too far apart for a compressor to notice.
const POOL_BYTES: usize = 8 << 20;

/// The batches that one of `clients` sends in rotation.
pub fn batches(clients: usize, batch_size: usize, body_bytes: usize) -> Vec<Batch> {
    let count = POOL_BYTES.div_ceil(clients * batch_size * body_bytes);
    (0..count).map(|_| (0..batch_size).map(|_| random_body(body_bytes)).collect::<Arc<_>>()).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Random,
    /// As random as one line of the program's input can be.
    Line,
    /// One line of words from a short list, which compresses well.
    Text,
}

const WORDS: [&str; 12] = [
    "the ",
    "order ",
    "of ",
    "customer ",
    "was ",
    "shipped ",
    "to ",
    "invoice ",
    "and ",
    "paid ",
    "in ",
    "euros ",
];

pub fn random_body(length: usize) -> Bytes {
    body(Content::Random, length)
}

/// A sealed body, whose length is zero or at least [`BODY_BYTES_MIN`].
pub fn body(content: Content, length: usize) -> Bytes {
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let mut body = vec![0; length];
    fastrand::fill(&mut body);
    match content {
        _ if length == 0 => return Bytes::new(),
        Content::Random => {}
        Content::Line => body.iter_mut().filter(|byte| is_line_end(byte)).for_each(|byte| *byte = b' '),
        Content::Text => {
            let words = std::iter::repeat_with(|| WORDS[fastrand::usize(..WORDS.len())].bytes());
            body = words.flatten().take(length).collect();
        }
    }
    // A line must not begin with a byte-order mark, nor have a line end in its seal.
    let mut has_good_start = content == Content::Random;
    while !has_good_start {
        body[..8].fill_with(|| fastrand::alphanumeric() as u8);
        has_good_start = !seal_of(&body).to_le_bytes().iter().any(is_line_end);
    }
    let seal = seal_of(&body);
    body[length - 8..].copy_from_slice(&seal.to_le_bytes());
    body.into()
}

/// Ties a body's end to its start and its length, so that any client can check any body.
pub fn seal_of(body: &[u8]) -> u64 {
    !body.first_chunk().map_or(0, |word| u64::from_le_bytes(*word)) ^ body.len() as u64
}

pub fn is_intact(body: &[u8]) -> bool {
    body.ends_with(&seal_of(body).to_le_bytes())
}

/// A sum over bodies in any order: sent and received agree unless some were lost or repeated.
pub fn digest(bodies: &[Bytes]) -> u64 {
    bodies.iter().map(|body| seal_of(body)).fold(0, u64::wrapping_add)
}

/// Receives exactly `count` intact bodies, and returns their [`digest`].
pub fn receive_checked(client: &mut dyn Client, count: usize) -> Result<u64> {
    let (mut received, mut damaged, mut digest) = (0, 0, 0_u64);
    client.receive(count, &mut |body| {
        received += 1;
        damaged += usize::from(!is_intact(body));
        digest = digest.wrapping_add(seal_of(body));
    })?;
    ensure!(received == count, "asked for {count} messages and received {received}");
    ensure!(damaged == 0, "{damaged} of {count} bodies came back damaged");
    Ok(digest)
}
