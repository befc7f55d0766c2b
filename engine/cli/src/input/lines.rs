//! Splits a stream into lines, without line ends or a byte-order mark, and never holds much of it.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use restante::Bytes;

use super::Source;
use crate::report;

const READ_BYTES: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines {
    reader: BufReader<Source>,
    /// Whole lines that are yet to be handed out. They share this allocation.
    block: Bytes,
    line_bytes_max: usize,
    is_at_start: bool,
}

impl Lines {
    pub fn new(source: Source, line_bytes_max: usize) -> Lines {
        let reader = BufReader::with_capacity(READ_BYTES, source);
        Lines { reader, block: Bytes::new(), line_bytes_max, is_at_start: true }
    }

    /// Whether the next line is at hand, so that asking for it cannot block.
    pub fn has_next_at_hand(&self) -> bool {
        !self.block.is_empty()
    }

    /// A line that is over the limit may come cut short, though still over the limit.
    pub fn next(&mut self) -> Result<Option<Bytes>> {
        if self.block.is_empty() {
            self.block = self.read_block().context("cannot read the input")?;
        }
        if std::mem::take(&mut self.is_at_start) {
            self.check_start()?;
        }
        let Some(end) = memchr::memchr(b'\n', &self.block) else {
            return Ok(Some(std::mem::take(&mut self.block)).filter(|last_line| !last_line.is_empty()));
        };
        let mut line = self.block.split_to(end + 1);
        line.truncate(if line.ends_with(b"\r\n") { end - 1 } else { end });
        Ok(Some(line))
    }

    fn check_start(&mut self) -> Result<()> {
        ensure!(
            !is_utf16(&self.block),
            "the input is UTF-16; convert it, as with `iconv -f UTF-16 -t UTF-8`"
        );
        if self.block.starts_with(BYTE_ORDER_MARK) {
            self.block = self.block.slice(BYTE_ORDER_MARK.len()..);
        }
        if !self.block.contains(&b'\n') && self.block.contains(&b'\r') {
            report::warning(r"a lone CR ends no line; if it should, convert the input with `tr '\r' '\n'`");
        }
        Ok(())
    }

    /// The whole lines that have arrived, or else the one that has begun.
    fn read_block(&mut self) -> std::io::Result<Bytes> {
        let arrived = self.reader.fill_buf()?;
        let mut block = Vec::new();
        if let Some(end) = memchr::memrchr(b'\n', arrived) {
            block.extend_from_slice(&arrived[..=end]);
            self.reader.consume(block.len());
        } else if !arrived.is_empty() {
            let bytes_max = BYTE_ORDER_MARK.len() + self.line_bytes_max + b"\r\n".len();
            self.reader.by_ref().take(bytes_max as u64).read_until(b'\n', &mut block)?;
        }
        Ok(block.into())
    }
}

/// Splitting it at single bytes would garble every line. The mark alone could begin a binary body.
fn is_utf16(start: &[u8]) -> bool {
    matches!(start, [0xff, 0xfe, b' '..=b'~', 0, ..] | [0xfe, 0xff, 0, b' '..=b'~', ..])
}
