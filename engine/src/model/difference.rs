//! How two sets of a queue's options differ, in the words of errors and traces.

use std::time::Duration;

use super::options::{Retention, Transactions, Unmatched, WhenFull};
use super::time;

/// An option that two sets of options disagree on, in words.
pub(crate) struct Difference {
    pub(crate) option: String,
    pub(crate) ours: String,
    pub(crate) theirs: String,
}

impl Difference {
    /// `None` if the two values of that field are the same.
    pub(super) fn of<T: Describe + PartialEq>(field: &str, ours: &T, theirs: &T) -> Option<Difference> {
        (ours != theirs).then(|| Difference {
            option: in_words(field),
            ours: ours.describe(),
            theirs: theirs.describe(),
        })
    }
}

fn in_words(field: &str) -> String {
    match field {
        "ttl" => "time to live".to_owned(),
        "forward_to" => "forwarding".to_owned(),
        _ => field.replace("backoff", "back-off").replace('_', " "),
    }
}

/// An option's value as a message shows it.
pub(super) trait Describe {
    /// What it means to leave such an option out.
    const ABSENT: &'static str = "unlimited";

    fn describe(&self) -> String;
}

impl Describe for Duration {
    const ABSENT: &'static str = "none";

    fn describe(&self) -> String {
        if time::millis(*self) == time::NEVER { "unlimited".to_owned() } else { time::span(*self) }
    }
}

impl Describe for bool {
    fn describe(&self) -> String {
        if *self { "on" } else { "off" }.to_owned()
    }
}

impl<T: Describe> Describe for Option<T> {
    fn describe(&self) -> String {
        self.as_ref().map_or_else(|| T::ABSENT.to_owned(), T::describe)
    }
}

impl Describe for Retention {
    fn describe(&self) -> String {
        match (self.max_age.map(|age| age.describe()), self.max_bytes) {
            (None, None) => "unlimited".to_owned(),
            (Some(age), None) => age,
            (None, Some(bytes)) => format!("{bytes} bytes"),
            (Some(age), Some(bytes)) => format!("{age} and {bytes} bytes"),
        }
    }
}

/// The queue that is forwarded to.
impl Describe for String {
    const ABSENT: &'static str = "off";

    fn describe(&self) -> String {
        format!("to {self:?}")
    }
}

macro_rules! describe_as_displayed {
    ($($kind:ty),*) => {$(
        impl Describe for $kind {
            fn describe(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

describe_as_displayed!(u32, u64, Transactions, Unmatched, WhenFull);
