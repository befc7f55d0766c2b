//! Parses on a thread of its own, and hands over whatever has gathered while the last batch was written.
//!
//! Nothing waits for a batch to fill, so a lone line goes at once and a flood goes in large batches.

use std::mem;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use restante::Message;
use restante::limits::BATCH_OPERATIONS_MAX;

use super::lines::Lines;
use super::{Parser, Source};

// A weight is roughly the memory that messages take, in bytes.
const MESSAGE_WEIGHT: usize = 160;
const PIECE_WEIGHT: usize = 256 << 10;
const BATCH_WEIGHT: usize = 8 << 20;
const READ_AHEAD_WEIGHT: usize = BATCH_WEIGHT;

const _: () = assert!((BATCH_WEIGHT + PIECE_WEIGHT) / MESSAGE_WEIGHT < BATCH_OPERATIONS_MAX);

#[derive(Default)]
pub struct Batch {
    pub messages: Vec<Message>,
    pub line_numbers: Vec<u64>,
    weight: usize,
}

/// What the reader hears when a batch is taken.
struct Taken {
    weight: usize,
    /// The batch before it. Freeing it on another thread would hold up the reader's allocations.
    _spent: Batch,
}

pub struct Batches {
    pieces: Receiver<Batch>,
    taken: Sender<Taken>,
    current: Batch,
    reader: Option<JoinHandle<Result<()>>>,
}

impl Batches {
    /// The thread is not waited for after a refusal, since it may be blocked on the input for ever.
    pub fn read(source: Source, parser: Parser) -> Result<Batches> {
        let ((piece_sender, pieces), (taken, taken_receiver)) = (mpsc::channel(), mpsc::channel());
        let mut outbox =
            Outbox { piece: Batch::default(), pieces: piece_sender, taken: taken_receiver, weight_ahead: 0 };
        let reader = thread::Builder::new().name("restante-input".to_owned()).spawn(move || {
            let read = read_messages(source, &parser, &mut outbox);
            // The lines before a bad one are still to be sent.
            outbox.hand_over();
            read
        });
        let reader = Some(reader.context("cannot start a thread")?);
        Ok(Batches { pieces, taken, current: Batch::default(), reader })
    }

    /// A batch is never empty. A bad line fails this only once all before it have been handed out.
    pub fn next(&mut self) -> Result<Option<&mut Batch>> {
        let Ok(mut batch) = self.pieces.recv() else {
            let ended = self.reader.take().map_or(Ok(Ok(())), JoinHandle::join);
            return ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| None);
        };
        while batch.weight < BATCH_WEIGHT
            && let Ok(piece) = self.pieces.try_recv()
        {
            batch.messages.extend(piece.messages);
            batch.line_numbers.extend(piece.line_numbers);
            batch.weight += piece.weight;
        }
        // The reader may have reached the end already.
        let _ =
            self.taken.send(Taken { weight: batch.weight, _spent: mem::replace(&mut self.current, batch) });
        Ok(Some(&mut self.current))
    }
}

/// The reading thread's end.
struct Outbox {
    piece: Batch,
    pieces: Sender<Batch>,
    taken: Receiver<Taken>,
    weight_ahead: usize,
}

impl Outbox {
    /// Blocks while too much waits to be sent. Says whether more is wanted.
    fn hand_over(&mut self) -> bool {
        self.weight_ahead += self.piece.weight;
        if !self.piece.messages.is_empty() && self.pieces.send(mem::take(&mut self.piece)).is_err() {
            return false;
        }
        self.weight_ahead -= self.taken.try_iter().map(|taken| taken.weight).sum::<usize>();
        while self.weight_ahead >= READ_AHEAD_WEIGHT {
            let Ok(taken) = self.taken.recv() else { return false };
            self.weight_ahead -= taken.weight;
        }
        true
    }
}

fn read_messages(source: Source, parser: &Parser, outbox: &mut Outbox) -> Result<()> {
    let mut lines = Lines::new(source, parser.line_bytes_max());
    let weight_besides_line = MESSAGE_WEIGHT + parser.defaults.bytes();
    for number in 1.. {
        let place = || format!("line {number}");
        let Some(line) = lines.next().with_context(place)? else { break };
        let weight = line.len() + weight_besides_line;
        if let Some(message) = parser.parse(line).with_context(place)? {
            outbox.piece.messages.push(message);
            outbox.piece.line_numbers.push(number);
            outbox.piece.weight += weight;
        }
        let is_due = outbox.piece.weight >= PIECE_WEIGHT || !lines.has_next_at_hand();
        if is_due && !outbox.hand_over() {
            break;
        }
    }
    Ok(())
}
