//! The one large structure: an ordered map of delta-packed rows in copy-on-write pages.
//!
//! A row costs only the bytes in which it differs from the one before it, and a page has the same
//! form in memory as in a checkpoint. A clone is one pointer, so a snapshot costs nothing until the
//! original changes. Appending to a page and popping its front touch one row; anything else scans
//! one page. Each node sums up the rows below it, so that searches by something other than the key
//! can skip most of the tree.

mod cursor;
mod leaf;
mod node;
mod page;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::sync::Arc;

pub(crate) use self::cursor::Cursor;
use self::node::{Kind, Node, Split};
pub(crate) use self::page::Page;
use crate::format::codec::{Decoded, Input, Malformed};

pub(crate) trait Row: Clone + Default {
    type Key: Clone + Ord + Default;
    type Summary: Summary<Self>;

    /// How many rows a search for a gap passes at a time. It decodes those of its last stride twice.
    const STRIDE: u64 = 8;

    fn key(&self) -> Self::Key;

    /// How its key compares with another. A row whose key is dear to copy does that in place.
    #[inline]
    fn compare(&self, key: &Self::Key) -> Ordering {
        self.key().cmp(key)
    }

    /// What the row adds to [`Totals::weight`].
    fn weight(&self) -> u64 {
        0
    }

    /// The memory that the row points to.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Whether more rows are likely to be inserted right after this one, which follows `before`.
    fn extends(&self, before: &Self) -> bool;

    /// Writes how the row differs from the one before it.
    fn encode(&self, before: &Self, out: &mut Vec<u8>);

    /// Does the same, but only for a row that simply carries on from the one before: its key is
    /// greater, and a summary of some such rows needs only the first and the last. This is what
    /// makes appending a batch cheap.
    fn encode_continuation(&self, _before: &Self, _out: &mut Vec<u8>) -> bool {
        false
    }

    /// Decodes the next row if [`Row::encode_continuation`] wrote it, and says whether it did.
    fn decode_continuation(&mut self, _input: &mut Input<'_>) -> bool {
        false
    }

    /// Turns a row into the one after it.
    fn decode_next(&mut self, input: &mut Input<'_>) -> Decoded<()>;
}

/// Bounds on some rows. They only widen as rows come, so after removals they may be too wide.
pub(crate) trait Summary<R>: Copy + Default {
    fn add(&mut self, row: &R);
    fn merge(&mut self, other: &Self);
}

impl<R> Summary<R> for () {
    fn add(&mut self, _: &R) {}
    fn merge(&mut self, _: &()) {}
}

/// Exact sums over some rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub(crate) rows: u64,
    pub(crate) weight: u64,
    /// The memory of their pages.
    pub(crate) memory_bytes: u64,
}

impl Totals {
    /// Of one row, without a page.
    pub(crate) fn of(row: &impl Row) -> Totals {
        Totals { rows: 1, weight: row.weight(), memory_bytes: 0 }
    }
}

impl std::ops::Add for Totals {
    type Output = Totals;

    #[inline]
    fn add(self, other: Totals) -> Totals {
        Totals {
            rows: self.rows + other.rows,
            weight: self.weight + other.weight,
            memory_bytes: self.memory_bytes + other.memory_bytes,
        }
    }
}

impl std::ops::Sub for Totals {
    type Output = Totals;

    #[inline]
    fn sub(self, other: Totals) -> Totals {
        Totals {
            rows: self.rows - other.rows,
            weight: self.weight - other.weight,
            memory_bytes: self.memory_bytes - other.memory_bytes,
        }
    }
}

/// What a search does with the rows below a node.
pub(crate) enum Descent {
    Enter,
    Skip,
}

/// A search of a table that may skip nodes by their summaries.
pub(crate) trait Search<R: Row> {
    fn node(&mut self, summary: &R::Summary, totals: Totals) -> Descent;
    fn row(&mut self, row: &R);
}

/// For this many changes in the middle of one page, packing it anew beats a scan for each.
const REPACK_ROWS_MIN: usize = if cfg!(test) { 3 } else { 6 };

const ORDER_SAMPLES: usize = 8;

const DUPLICATE: Malformed = Malformed("two rows have one key");
const ABSENT: Malformed = Malformed("a row is not where an event says it is");

#[derive(Clone, Default)]
pub(crate) struct Table<R: Row> {
    root: Option<Arc<Node<R>>>,
}

impl<R: Row> Table<R> {
    pub(crate) const EMPTY: Table<R> = Table { root: None };

    #[inline]
    pub(crate) fn totals(&self) -> Totals {
        self.root.as_ref().map_or(Totals::default(), |root| root.totals)
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.totals().rows
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    #[inline]
    pub(crate) fn summary(&self) -> R::Summary {
        self.root.as_ref().map_or_else(Default::default, |root| root.summary)
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<&R> {
        Some(&self.root.as_ref()?.edge_page(<[_]>::first).first)
    }

    pub(crate) fn last(&self) -> Option<&R> {
        Some(&self.root.as_ref()?.edge_page(<[_]>::last).last)
    }

    /// The rows from `key` on.
    #[inline]
    pub(crate) fn from(&self, key: R::Key) -> Cursor<'_, R> {
        Cursor::new(self.root.as_deref(), key)
    }

    #[inline]
    pub(crate) fn rows(&self) -> Cursor<'_, R> {
        self.from(R::Key::default())
    }

    /// The row with this key.
    pub(crate) fn get(&self, key: &R::Key) -> Option<R> {
        let page = self.root.as_ref()?.page_for(key);
        match page.last.compare(key) {
            Ordering::Less => None,
            Ordering::Equal => Some(page.last.clone()),
            Ordering::Greater if page.first.compare(key).is_gt() => None,
            Ordering::Greater => {
                let mut walk = page.walk();
                while walk.row.compare(key).is_lt() && walk.advance() {}
                walk.row.compare(key).is_eq().then_some(walk.row)
            }
        }
    }

    /// The row with the least `measure`. `bound` gives at most that of any row that a summary covers.
    pub(crate) fn least<M: Ord>(
        &self,
        bound: impl Fn(&R::Summary) -> M,
        measure: impl Fn(&R) -> M,
    ) -> Option<R> {
        let mut least = None;
        self.root.as_ref()?.least(&bound, &measure, &mut least);
        least
    }

    /// Shows `visit` the rows from `key` on below the nodes that are `wanted`, until it answers `false`.
    pub(crate) fn visit_where(
        &self,
        key: &R::Key,
        wanted: impl Fn(&R::Summary) -> bool,
        mut visit: impl FnMut(&R) -> bool,
    ) {
        if let Some(root) = &self.root {
            root.visit_where(key, &wanted, &mut visit);
        }
    }

    /// How many rows come before `key`.
    pub(crate) fn rank(&self, key: R::Key) -> u64 {
        self.root.as_ref().map_or(0, |root| root.rank(&key))
    }

    pub(crate) fn search(&self, search: &mut impl Search<R>) {
        if let Some(root) = &self.root {
            root.search(search);
        }
    }

    /// Inserts rows in any order. Each stretch of neighbours takes one descent.
    #[inline]
    pub(crate) fn insert(&mut self, rows: &[R]) -> Decoded<()> {
        // A few tell whether they are scattered, at no cost to those that are not.
        let rise = |step: usize| rows.iter().step_by(step).take(ORDER_SAMPLES).is_sorted_by_key(R::key);
        if rows.len() >= REPACK_ROWS_MIN && !(rise(1) && rise(rows.len().div_ceil(ORDER_SAMPLES))) {
            let mut sorted = rows.to_vec();
            sorted.sort_unstable_by_key(R::key);
            return self.insert_stretches(&sorted);
        }
        self.insert_stretches(rows)
    }

    fn insert_stretches(&mut self, mut rows: &[R]) -> Decoded<()> {
        while let Some((first, rest)) = rows.split_first() {
            if self.root.is_none() {
                (self.root, rows) = (Some(Node::of_row(first)), rest);
                continue;
            }
            self.edit(&first.key(), |leaf, end| leaf.insert(&mut rows, end))?;
        }
        Ok(())
    }

    /// Removes the row with this key and those after it, `count` in all, showing each to `taken`.
    #[inline]
    pub(crate) fn remove(
        &mut self,
        mut key: R::Key,
        mut count: u32,
        mut taken: impl FnMut(&R),
    ) -> Decoded<()> {
        while count > 0 {
            let mut next_page = None;
            self.edit(&key, |leaf, end| {
                next_page = end.cloned();
                leaf.remove(&key, &mut count, &mut taken).map(|()| None)
            })?;
            if count > 0 {
                key = next_page.and_then(|key| self.from(key).row().map(R::key)).ok_or(ABSENT)?;
            }
        }
        Ok(())
    }

    /// Removes the rows with these keys.
    pub(crate) fn remove_each(&mut self, keys: &mut [R::Key]) -> Decoded<()> {
        keys.sort_unstable();
        let mut keys = &*keys;
        while let Some(first) = keys.first() {
            self.edit(first, |leaf, end| {
                let own = 1 + keys[1..].iter().take_while(|key| end.is_none_or(|end| *key < end)).count();
                let (own, rest) = keys.split_at(if own < REPACK_ROWS_MIN { 1 } else { own });
                keys = rest;
                leaf.remove_each(own).map(|()| None)
            })?;
        }
        Ok(())
    }

    /// Gives the rows that are `chosen` below the nodes that are `wanted`, until `budget` rows have been seen.
    ///
    /// It narrows the summaries of those nodes to the other rows, so the caller must remove these next.
    pub(crate) fn sweep(
        &mut self,
        wanted: impl Fn(&R::Summary) -> bool,
        budget: &mut usize,
        chosen: impl Fn(&R) -> bool,
    ) -> Vec<R> {
        let mut rows = Vec::new();
        if let Some(root) = &mut self.root {
            Node::sweep(root, &wanted, budget, &mut |row| {
                chosen(row) && {
                    rows.push(row.clone());
                    true
                }
            });
        }
        rows
    }

    #[inline]
    fn edit(
        &mut self,
        key: &R::Key,
        edit: impl FnOnce(&mut Node<R>, Option<&R::Key>) -> Decoded<Split<R>>,
    ) -> Decoded<()> {
        let root = self.root.as_mut().ok_or(ABSENT)?;
        if let Some(right) = Node::edit(root, key, None, edit)? {
            *root = Arc::new(Node::of_children(vec![Arc::clone(root), right]));
        }
        while let Some(root) = &self.root {
            self.root = match &root.kind {
                _ if root.totals.rows == 0 => None,
                Kind::Branch(children) if children.len() == 1 => Some(Arc::clone(&children[0].node)),
                _ => break,
            };
        }
        Ok(())
    }

    /// The pages, in order.
    pub(crate) fn pages(&self) -> Vec<&Page<R>> {
        let mut pages = Vec::new();
        if let Some(root) = &self.root {
            root.collect_pages(&mut pages);
        }
        pages
    }

    /// Rebuilds a table from what [`Page::encode`] wrote, and each page's address in the first line.
    pub(crate) fn from_pages<'a, E: From<Malformed>>(
        pages: impl Iterator<Item = Result<(&'a [u8], u64), E>>,
    ) -> Result<Table<R>, E> {
        let mut level: Vec<Arc<Node<R>>> = Vec::new();
        let mut last_key = None;
        for page in pages {
            let (bytes, address) = page?;
            let leaf = Node::decode_leaf(bytes, &mut last_key)?;
            leaf.edge_page(<[_]>::first).set_address(0, address);
            level.push(Arc::new(leaf));
        }
        while level.len() > 1 {
            let branches = level.chunks(node::CHILDREN_MAX);
            level = branches.map(|children| Arc::new(Node::of_children(children.to_vec()))).collect();
        }
        Ok(Table { root: level.pop() })
    }
}
