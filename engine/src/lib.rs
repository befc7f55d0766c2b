//! A durable storage engine for message brokers.
