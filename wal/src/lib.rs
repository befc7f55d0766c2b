//! A durable log of byte records.
