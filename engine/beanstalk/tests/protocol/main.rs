//! The server as its clients see it. The tests that are ignored need the program `beanstalkd`.

#![allow(clippy::unwrap_used, reason = "the helpers of a test fail as the test does")]

mod against_beanstalkd;
mod conversations;
mod limits;
mod store;
mod support;
#[path = "../../../tests/common/waiting.rs"]
mod waiting;
