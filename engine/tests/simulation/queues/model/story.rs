//! What a trace should tell of each message.

use std::rc::Rc;
use std::time::Duration;

use restante::Cause;

use super::Model;

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub time: Duration,
    pub cause: Cause,
    pub queue: String,
    pub moved_to: Option<String>,
    /// The receiver, and which delivery it is.
    pub delivery: Option<(String, u32)>,
}

#[derive(Clone, Debug, Default)]
pub struct Story {
    pub labelled: bool,
    /// Without duplicates, which are among the notes.
    pub lines: Vec<Line>,
}

pub fn receiver_name(receiver: usize) -> String {
    format!("receiver-{receiver}")
}

impl Model {
    pub(super) fn tell(&mut self, name: &str, id: u64, cause: Cause) -> &mut Line {
        let lines = &mut Rc::make_mut(self.stories.get_mut(&id).unwrap()).lines;
        lines.push(Line { time: self.now, cause, queue: name.to_owned(), moved_to: None, delivery: None });
        lines.last_mut().unwrap()
    }
}
