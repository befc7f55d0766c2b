//! Errors, warnings and notes on standard error, and the exit code that they add up to.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use restante::Error;

use crate::output::PipeClosed;
use crate::{escape, progress};

/// What a shell shows for a program that a closed pipe has ended.
const EXIT_PIPE_CLOSED: u8 = 141;
const EXIT_DAMAGE_FOUND: u8 = 3;

static FAILED: AtomicBool = AtomicBool::new(false);
static DAMAGE_FOUND: AtomicBool = AtomicBool::new(false);
static PIPE_CLOSED: AtomicBool = AtomicBool::new(false);

/// Shows an error, and makes the program fail when it ends.
pub fn failure(error: &anyhow::Error) {
    if error.is::<PipeClosed>() {
        PIPE_CLOSED.store(true, Ordering::Relaxed);
    } else {
        FAILED.store(true, Ordering::Relaxed);
        show("error", &format!("{error:#}"));
    }
}

/// Tells of damage that the verb has done its work in spite of.
pub fn damage(text: &str) {
    DAMAGE_FOUND.store(true, Ordering::Relaxed);
    show("damage", text);
}

pub fn note(text: &str) {
    show("note", text);
}

pub fn warning(text: &str) {
    show("warning", text);
}

/// Shows a failure that no call returned. Upkeep that will be tried again has lost nothing, so it only warns.
pub fn from_background(error: &Error) {
    match error {
        Error::Io { .. } | Error::StoreFull { .. } => warning(&error.to_string()),
        _ => failure(&error.clone().into()),
    }
}

pub fn exit_code() -> ExitCode {
    if FAILED.load(Ordering::Relaxed) {
        ExitCode::FAILURE
    } else if DAMAGE_FOUND.load(Ordering::Relaxed) {
        ExitCode::from(EXIT_DAMAGE_FOUND)
    } else if PIPE_CLOSED.load(Ordering::Relaxed) {
        ExitCode::from(EXIT_PIPE_CLOSED)
    } else {
        ExitCode::SUCCESS
    }
}

fn show(kind: &str, text: &str) {
    // Work that is tried again fails in the same words each time.
    static LAST_LINE: Mutex<String> = Mutex::new(String::new());
    let line = format!("{kind}: {}\n", escape::text(text.as_bytes()));
    let mut last_line = LAST_LINE.lock().unwrap_or_else(PoisonError::into_inner);
    if *last_line != line {
        // If standard error is gone, there is nowhere left to say so.
        let _ = progress::suspend(|| io::stderr().write_all(line.as_bytes()));
        *last_line = line;
    }
}
