//! Places in the log.

use std::fmt;

/// A place in the log. Later records have greater positions.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(u64);

impl Position {
    /// Before every record.
    pub const ZERO: Position = Position(0);
    pub(crate) const MAX: Position = Position(u64::MAX);

    /// The place `offset` bytes into the segment with this number.
    pub const fn new(segment: u32, offset: u32) -> Position {
        Position((segment as u64) << 32 | offset as u64)
    }

    /// The number of the segment. Numbers rise from 1 and are never used twice.
    pub const fn segment(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The offset in the segment's file.
    pub const fn offset(self) -> u32 {
        self.0 as u32
    }

    /// The place `bytes` further on in the same segment.
    #[must_use]
    pub const fn advanced(self, bytes: u32) -> Position {
        Position(self.0 + bytes as u64)
    }
}

impl From<u64> for Position {
    fn from(bits: u64) -> Position {
        Position(bits)
    }
}

impl From<Position> for u64 {
    fn from(position: Position) -> u64 {
        position.0
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.segment(), self.offset())
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
