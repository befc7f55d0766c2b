//! What `send` reads: bytes become lines, lines become messages, and messages are gathered in batches.

mod attributes;
mod batches;
mod lines;
mod parser;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use restante::Bytes;

pub use self::attributes::Attributes;
pub use self::batches::Batches;
pub use self::parser::{Format, Parser};

pub const STANDARD_INPUT: &str = "-";

pub type Source = Box<dyn Read + Send>;

pub fn open(path: &Path) -> Result<Source> {
    if path == Path::new(STANDARD_INPUT) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| format!("cannot open {}", name(path)))?))
}

/// Reads a body, and of one that is too long no more than it takes to tell.
pub fn read_whole(path: &Path, bytes_max: usize) -> Result<Bytes> {
    let mut body = Vec::new();
    let mut source = open(path)?.take(bytes_max as u64 + 1);
    source.read_to_end(&mut body).with_context(|| format!("cannot read {}", name(path)))?;
    ensure!(body.len() <= bytes_max, "{}: {}", name(path), too_long(bytes_max));
    Ok(body.into())
}

fn name(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) { "standard input".to_owned() } else { path.display().to_string() }
}

fn too_long(message_bytes_max: usize) -> String {
    format!("too long for the limit of {message_bytes_max} bytes in a message; see --max-message-bytes")
}
