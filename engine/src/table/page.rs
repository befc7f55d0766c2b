//! A page: its first and last rows in full, and each row after the first as a difference.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Row;
use crate::format::codec::Input;

const TRUSTED: &str = "a page in memory holds what was encoded into it";
/// Edits in the middle grow a page by this much. Doubling would leave a table of random keys half empty.
const GROWTH_BYTES: usize = 128;

pub(crate) struct Page<R> {
    pub(super) first: R,
    pub(super) last: R,
    /// From `start` on, the rows after the first. Popping the front only moves `start`.
    pub(super) packed: Vec<u8>,
    pub(super) start: usize,
    /// Where each of two lines of checkpoints saved these very rows, or zero. It is a note for storage, and
    /// no part of the state.
    pub(super) addresses: [AtomicU64; 2],
}

impl<R: Clone> Clone for Page<R> {
    fn clone(&self) -> Page<R> {
        Page {
            first: self.first.clone(),
            last: self.last.clone(),
            packed: self.packed[self.start..].to_vec(),
            start: 0,
            addresses: self.addresses.each_ref().map(|address| address.load(Relaxed).into()),
        }
    }
}

/// A row of a page, and the bytes of the rows after it.
pub(super) struct Walk<'a, R> {
    pub(super) row: R,
    pub(super) rest: Input<'a>,
}

impl<R: Row> Walk<'_, R> {
    /// Goes to the next row, if there is one.
    #[inline]
    pub(super) fn advance(&mut self) -> bool {
        !self.rest.is_empty() && {
            self.row.decode_next(&mut self.rest).expect(TRUSTED);
            true
        }
    }
}

/// A place between two rows of a page.
pub(super) struct Gap<R> {
    pub(super) before: R,
    /// How many rows lie before it.
    pub(super) rows: u64,
    /// Where the row after it is encoded.
    pub(super) offset: usize,
}

impl<R: Row> Page<R> {
    pub(super) fn new(row: R) -> Page<R> {
        Page { first: row.clone(), last: row, packed: Vec::new(), start: 0, addresses: Default::default() }
    }

    /// `None` if there are no rows.
    pub(super) fn of_rows(rows: &[R], bytes_expected: usize) -> Option<Page<R>> {
        let mut page = Page::new(rows.first()?.clone());
        page.packed.reserve_exact(bytes_expected);
        rows.windows(2).for_each(|pair| pair[1].encode(&pair[0], &mut page.packed));
        page.last.clone_from(rows.last()?);
        if page.packed.capacity() > page.packed.len() + GROWTH_BYTES {
            page.shrink();
        }
        Some(page)
    }

    pub(crate) fn address(&self, line: usize) -> u64 {
        self.addresses[line].load(Relaxed)
    }

    pub(crate) fn set_address(&self, line: usize, address: u64) {
        self.addresses[line].store(address, Relaxed);
    }

    pub(crate) fn last(&self) -> &R {
        &self.last
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.first.encode(&R::default(), out);
        out.extend_from_slice(&self.packed[self.start..]);
    }

    /// What [`Page::encode`] writes, but for the numbers of the first row.
    pub(crate) fn encoded_bytes(&self) -> usize {
        self.packed_bytes() + self.first.heap_bytes()
    }

    #[inline]
    pub(super) fn packed_bytes(&self) -> usize {
        self.packed.len() - self.start
    }

    #[inline]
    pub(super) fn walk(&self) -> Walk<'_, R> {
        Walk { row: self.first.clone(), rest: Input(&self.packed[self.start..]) }
    }

    #[inline]
    pub(super) fn for_each(&self, mut visit: impl FnMut(&R)) {
        let mut walk = self.walk();
        visit(&walk.row);
        while walk.advance() {
            visit(&walk.row);
        }
    }

    /// Shows `taken` the first rows, and drops them. If that is all of them, the page is of no more use.
    #[inline]
    pub(super) fn pop(&mut self, rows: u64, mut taken: impl FnMut(&R)) {
        let mut rest = Input(&self.packed[self.start..]);
        for _ in 0..rows {
            taken(&self.first);
            if !rest.is_empty() {
                self.first.decode_next(&mut rest).expect(TRUSTED);
            }
        }
        self.start = self.packed.len() - rest.0.len();
    }

    pub(super) fn push_front(&mut self, row: R) {
        let second = std::mem::replace(&mut self.first, row.clone());
        self.replace(self.start..self.start, &row, [&second]);
    }

    /// The gap before the first row for which `stop` holds, which must not be the page's first. It must
    /// hold for all later rows too.
    pub(super) fn gap(&self, stop: impl Fn(&R, u64) -> bool) -> Gap<R> {
        let mut gap = Gap { before: self.first.clone(), rows: 1, offset: self.start };
        // A row is decoded in place, and keeping the one before costs as much again. So most are passed in strides.
        let strides: &[u64] = if R::STRIDE > 1 { &[R::STRIDE, 1] } else { &[1] };
        for &stride in strides {
            let mut walk = self.walk_from(&gap);
            while (0..stride).all(|_| walk.advance()) && !stop(&walk.row, gap.rows + stride - 1) {
                gap.before.clone_from(&walk.row);
                (gap.rows, gap.offset) = (gap.rows + stride, self.offset_of(&walk));
            }
        }
        gap
    }

    /// A walk that stands on the row before the gap.
    pub(super) fn walk_from(&self, gap: &Gap<R>) -> Walk<'_, R> {
        Walk { row: gap.before.clone(), rest: Input(&self.packed[gap.offset..]) }
    }

    pub(super) fn offset_of(&self, walk: &Walk<'_, R>) -> usize {
        self.packed.len() - walk.rest.0.len()
    }

    /// Puts `rows`, which follow `before`, in the place of the bytes in `range`.
    pub(super) fn replace<'a>(
        &mut self,
        range: Range<usize>,
        mut before: &'a R,
        rows: impl IntoIterator<Item = &'a R>,
    ) where
        R: 'a,
    {
        let old_length = self.packed.len();
        if self.packed.capacity() - old_length < GROWTH_BYTES / 2 {
            self.packed.reserve_exact(GROWTH_BYTES);
        }
        for row in rows {
            row.encode(before, &mut self.packed);
            before = row;
        }
        let added = self.packed.len() - old_length;
        self.packed[range.end..].rotate_right(added);
        self.packed.drain(range);
    }

    /// Moves the rows after the gap, of which there must be one, to a new page.
    pub(super) fn split_off(&mut self, gap: Gap<R>) -> Page<R> {
        let mut walk = self.walk_from(&gap);
        assert!(walk.advance(), "a split leaves a row on each side");
        let mut right = Page::new(walk.row);
        right.packed = walk.rest.0.to_vec();
        right.last = std::mem::replace(&mut self.last, gap.before);
        self.packed.truncate(gap.offset);
        self.shrink();
        right
    }

    pub(super) fn append(&mut self, right: &Page<R>) {
        right.first.encode(&self.last, &mut self.packed);
        self.packed.extend_from_slice(&right.packed[right.start..]);
        self.last = right.last.clone();
    }

    pub(super) fn shrink(&mut self) {
        // A copy of the right size, since shrinking in place leaves slivers all over the heap.
        self.packed = self.packed[std::mem::take(&mut self.start)..].to_vec();
    }
}
