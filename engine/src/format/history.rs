//! The history: the events without what only the state needs, and with the tags of each message.
//!
//! It is a stream of items. Times and ids are differences from the item before, and a `BEGIN` sets
//! both back to zero, so pieces that start with one can be joined, and each be read by itself.

use super::codec::{Codec, Decoded, Input, Malformed, put_delta, put_optional_text, put_varint};
use super::message::{decode_tags, encode_tags};
use crate::model::cause::Cause;
use crate::model::entry::Place;
use crate::model::event::{Amendment, Clear, Define, Event, Lock, Move, Setting, To};
use crate::model::message::Terms;
use crate::model::note::{Note, Tags};
use crate::model::queue::QueueId;
use crate::model::time::{Lease, Millis};

const BEGIN: u8 = 0;
const TIME: u8 = 1;
const SENT: u8 = 2;
const TAGGED: u8 = 3;
const DELIVERED: u8 = 4;
const MOVED: u8 = 5;
const CLEARED: u8 = 6;
const DEFINED: u8 = 7;
const NOTED: u8 = 8;
const RULED: u8 = 9;

/// Writes a piece of the history.
#[derive(Default)]
pub(crate) struct Teller {
    piece: Vec<u8>,
    time: Millis,
    id: u64,
}

impl Teller {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.piece.len()
    }

    /// Gives what was told, and begins another piece.
    pub(crate) fn take(&mut self) -> Vec<u8> {
        std::mem::take(self).piece
    }

    #[inline]
    fn begin(&mut self, item: u8, time: Millis) {
        if self.piece.is_empty() {
            self.piece.push(BEGIN);
        }
        if time != self.time {
            self.piece.push(TIME);
            put_delta(&mut self.piece, std::mem::replace(&mut self.time, time), time);
        }
        self.piece.push(item);
    }

    #[inline]
    fn put_id(&mut self, id: u64) {
        put_delta(&mut self.piece, std::mem::replace(&mut self.id, id), id);
    }

    fn whole(&mut self, item: u8, value: &impl Codec, time: Millis) {
        self.begin(item, time);
        value.encode(&mut self.piece);
    }

    #[inline]
    pub(crate) fn tell(&mut self, event: &Event<'_>, by: Option<&str>, time: Millis) {
        match event {
            Event::Store(store) => {
                self.begin(SENT, time);
                store.queue.encode(&mut self.piece);
                self.put_id(store.first_id);
                put_varint(&mut self.piece, store.sizes.len() as u64);
                Terms { ttl: store.ttl, ..store.terms }.encode(&mut self.piece);
                let destination = store.remark.as_ref().and_then(|remark| remark.destination.as_deref());
                put_optional_text(&mut self.piece, destination);
            }
            // It only starts the time of a lock that was told of.
            Event::Move(moved) if moved.from == Place::Locked && moved.fate.cause == Cause::Delivered => {
                return;
            }
            Event::Move(moved) => self.tell_move(moved, time),
            Event::Clear(clear) => self.whole(CLEARED, clear, time),
            Event::Define(define) => self.whole(DEFINED, define, time),
            Event::Note(note) => self.whole(NOTED, note, note.at),
            Event::Set(queue, Setting::Rule(name, filter)) => {
                self.whole(RULED, &(*queue, (name.clone(), filter.clone())), time)
            }
            Event::Set(..) | Event::Epoch(_) => return,
        }
        put_optional_text(&mut self.piece, by);
    }

    #[inline]
    fn tell_move(&mut self, moved: &Move, time: Millis) {
        if let To::Locked(lock) = moved.fate.to {
            self.begin(DELIVERED, time);
            moved.fate.cause.encode(&mut self.piece);
            lock.failures.encode(&mut self.piece);
        } else {
            self.begin(MOVED, time);
            moved.fate.encode(&mut self.piece);
        }
        moved.queue.encode(&mut self.piece);
        put_varint(&mut self.piece, moved.runs.len() as u64);
        for run in &moved.runs {
            self.put_id(run.id);
            run.count.encode(&mut self.piece);
        }
    }

    /// Gives the message with that id its tags, if it has any.
    #[inline]
    pub(crate) fn tag(&mut self, id: u64, tags: Tags<&str>, time: Millis) {
        if tags != Tags::default() {
            self.begin(TAGGED, time);
            self.put_id(id);
            encode_tags(tags, &mut self.piece);
        }
    }
}

/// An item of the history.
pub(crate) struct Item<'a> {
    pub(crate) time: Millis,
    pub(crate) told: Told<'a>,
    /// The messages that it is about, as runs of a first id and a count.
    pub(crate) runs: &'a [(u64, u64)],
    pub(crate) by: Option<&'a str>,
}

pub(crate) enum Told<'a> {
    /// With the time to live that counts, and the queue on another machine that it is for.
    Sent(QueueId, Terms, Option<&'a str>),
    Tagged(Tags<&'a str>),
    Moved(QueueId, To, Cause, Option<Box<Amendment>>),
    Cleared(Clear),
    Defined(Define),
    Noted(Box<Note>),
    /// The name of a subscription's rule, and its filter unless it was removed.
    Ruled(QueueId, (String, Option<String>)),
}

/// Shows `visit` each item of some pieces, in order.
#[inline]
pub(crate) fn read(pieces: &[u8], mut visit: impl FnMut(&Item<'_>)) -> Decoded<()> {
    let (mut input, mut time, mut id, mut runs) = (Input(pieces), 0, 0, Vec::new());
    while !input.is_empty() {
        runs.clear();
        let told = match input.byte()? {
            BEGIN => {
                (time, id) = (0, 0);
                continue;
            }
            TIME => {
                time = input.delta(time)?;
                continue;
            }
            SENT => {
                let queue = input.get()?;
                id = input.delta(id)?;
                runs.push((id, input.get::<u32>()?.into()));
                Told::Sent(queue, input.get()?, input.optional_text()?)
            }
            TAGGED => {
                id = input.delta(id)?;
                visit(&Item {
                    time,
                    told: Told::Tagged(decode_tags(&mut input)?),
                    runs: &[(id, 1)],
                    by: None,
                });
                continue;
            }
            item @ (DELIVERED | MOVED) => {
                let (to, cause, amendment) = if item == MOVED {
                    (input.get()?, input.get()?, input.get()?)
                } else {
                    let (cause, failures) = input.get()?;
                    let lock = Lock { holder: 0, lease: Lease::UNSET, deadline: 0, taken: false, failures };
                    (To::Locked(lock), cause, None)
                };
                let queue = input.get()?;
                for _ in 0..input.count()? {
                    id = input.delta(id)?;
                    runs.push((id, input.get::<u32>()?.into()));
                }
                Told::Moved(queue, to, cause, amendment)
            }
            CLEARED => Told::Cleared(input.get()?),
            DEFINED => Told::Defined(input.get()?),
            RULED => Told::Ruled(input.get()?, input.get()?),
            NOTED => Told::Noted(input.get()?),
            _ => return Err(Malformed("an unknown kind of item in the history")),
        };
        visit(&Item { time, told, runs: &runs, by: input.optional_text()? });
    }
    Ok(())
}
