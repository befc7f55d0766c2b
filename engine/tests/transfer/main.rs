//! Sending to other machines: two stores, and a test in the place of the broker.
#![allow(clippy::unwrap_used)]

mod accounts;
mod bytes;
mod delivery;
mod destinations;
mod managing;
mod refusals;
mod rollbacks;
mod second_receipts;
mod support;
