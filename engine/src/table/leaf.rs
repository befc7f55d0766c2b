//! Putting rows into a leaf's page, and taking them out.

use std::sync::Arc;

use super::node::{Kind, Node, PAGE_BYTES_MAX, PAGE_ROWS_MAX, Split};
use super::page::{Gap, Page};
use super::{ABSENT, DUPLICATE, REPACK_ROWS_MIN, Row, Summary, Totals};
use crate::format::codec::Decoded;

/// A stream of inserts into the middle of a page, this far in, gets a page end to append to.
const STREAM_ROWS_MIN: u64 = PAGE_ROWS_MAX / 8;

impl<R: Row> Node<R> {
    #[inline]
    fn page_to_edit(kind: &mut Kind<R>) -> &mut Page<R> {
        let Kind::Leaf(page) = kind else { unreachable!("edits end at a leaf") };
        page.addresses = Default::default();
        page
    }

    /// Inserts the first row into this leaf, and those after it that go on upwards and stay below `end`.
    #[inline]
    pub(super) fn insert(&mut self, rows: &mut &[R], end: Option<&R::Key>) -> Decoded<Split<R>> {
        let Page { last, packed, start, .. } = Node::page_to_edit(&mut self.kind);
        if rows[0].key() <= last.key() {
            // No more than the page has, so that one split makes room for them.
            let scattered = rows.windows(2).take(self.totals.rows as usize - 1).take_while(|pair| {
                !pair[1].extends(&pair[0]) && pair[0].key() < pair[1].key() && pair[1].key() < last.key()
            });
            let count = 1 + scattered.count();
            let (own, rest) = rows.split_at(if count < REPACK_ROWS_MIN { 1 } else { count });
            *rows = rest;
            return if let [row] = own { self.insert_within(row) } else { self.insert_among(own) };
        }
        // A queue that stays short never fills its page, so the bytes of popped rows are reclaimed here.
        if *start > PAGE_BYTES_MAX / 2 {
            packed.drain(..std::mem::take(start));
        }
        let (mut before, mut appended) = (&*last, 0);
        let (mut summary, mut weight) = (self.summary, 0);
        for row in rows.iter().take(PAGE_ROWS_MAX.saturating_sub(self.totals.rows) as usize) {
            if packed.len() - *start >= PAGE_BYTES_MAX || end.is_some_and(|end| row.key() >= *end) {
                break;
            } else if !row.encode_continuation(before, packed) {
                if row.key() <= before.key() {
                    break;
                }
                row.encode(before, packed);
                summary.add(before);
                summary.add(row);
            }
            (before, appended, weight) = (row, appended + 1, weight + row.weight());
        }
        summary.add(before);
        let (taken, rest) = rows.split_at(appended.max(1));
        *rows = rest;
        let page = Node::page_to_edit(&mut self.kind);
        let right = if appended == 0 {
            page.shrink();
            Some(Node::of_row(&taken[0]))
        } else {
            page.last.clone_from(&taken[appended - 1]);
            None
        };
        let memory_bytes = Node::memory_of(page);
        self.totals = Totals {
            rows: self.totals.rows + appended as u64,
            weight: self.totals.weight + weight,
            memory_bytes,
        };
        self.summary = summary;
        Ok(right)
    }

    #[inline(never)]
    fn insert_within(&mut self, row: &R) -> Decoded<Split<R>> {
        let page = Node::page_to_edit(&mut self.kind);
        let key = row.key();
        let mut split_after = None;
        (self.totals.rows, self.totals.weight) = (self.totals.rows + 1, self.totals.weight + row.weight());
        self.summary.add(row);
        if page.first.compare(&key).is_gt() {
            page.push_front(row.clone());
        } else {
            let gap = page.gap(|row, _| row.compare(&key).is_ge());
            let mut walk = page.walk_from(&gap);
            if page.first.compare(&key).is_eq() || !walk.advance() || walk.row.compare(&key).is_eq() {
                return Err(DUPLICATE);
            }
            let (end, after) = (page.offset_of(&walk), walk.row);
            page.replace(gap.offset..end, &gap.before, [row, &after]);
            split_after = (gap.rows >= STREAM_ROWS_MIN && row.extends(&gap.before)).then_some(gap.rows + 1);
        }
        self.totals.memory_bytes = Node::memory_of(page);
        Ok(self.split(split_after))
    }

    /// The rows rise, and lie before the page's last.
    fn insert_among(&mut self, added: &[R]) -> Decoded<Split<R>> {
        let page = Node::page_to_edit(&mut self.kind);
        let (mut rows, mut rest) = (Vec::with_capacity(self.totals.rows as usize + added.len()), added);
        let mut is_distinct = true;
        page.for_each(|row| {
            while let Some(next) = rest.first().filter(|next| next.key() <= row.key()) {
                is_distinct &= next.key() != row.key();
                rows.push(next.clone());
                rest = &rest[1..];
            }
            rows.push(row.clone());
        });
        *page = Page::of_rows(&rows, 2 * page.packed_bytes()).filter(|_| is_distinct).ok_or(DUPLICATE)?;
        added.iter().for_each(|row| self.summary.add(row));
        let weight = rows.iter().map(R::weight).sum();
        self.totals = Totals { rows: rows.len() as u64, weight, memory_bytes: Node::memory_of(page) };
        Ok(self.split(None))
    }

    /// Splits the leaf after that many rows, or else in the middle if it is too full.
    fn split(&mut self, rows: Option<u64>) -> Split<R> {
        let page = Node::page_to_edit(&mut self.kind);
        let too_full = self.totals.rows > PAGE_ROWS_MAX || page.packed_bytes() > PAGE_BYTES_MAX;
        let rows = rows.or(too_full.then_some(self.totals.rows / 2))?;
        let right = page.split_off(page.gap(|_, before| before >= rows));
        self.recount();
        Some(Arc::new(Node::of_kind(Kind::Leaf(right))))
    }

    /// The keys rise, and belong to this leaf.
    pub(super) fn remove_each(&mut self, mut keys: &[R::Key]) -> Decoded<()> {
        if let [key] = keys {
            return self.remove(key, &mut 1, &mut |_| {});
        }
        let page = Node::page_to_edit(&mut self.kind);
        let mut kept = Vec::with_capacity(self.totals.rows as usize);
        page.for_each(|row| match keys {
            [key, rest @ ..] if *key == row.key() => keys = rest,
            _ => kept.push(row.clone()),
        });
        if !keys.is_empty() {
            return Err(ABSENT);
        } else if let Some(repacked) = Page::of_rows(&kept, page.packed_bytes()) {
            *page = repacked;
        }
        let weight = kept.iter().map(R::weight).sum();
        self.totals = Totals { rows: kept.len() as u64, weight, memory_bytes: Node::memory_of(page) };
        Ok(())
    }

    /// Removes up to `count` rows from `key` on, as far as this leaf reaches.
    #[inline]
    pub(super) fn remove(
        &mut self,
        key: &R::Key,
        count: &mut u32,
        taken: &mut impl FnMut(&R),
    ) -> Decoded<()> {
        let page = Node::page_to_edit(&mut self.kind);
        if page.first.compare(key).is_ne() {
            return self.remove_within(key, count, taken);
        }
        let rows = u64::from(*count).min(self.totals.rows);
        let mut weight = 0;
        page.pop(rows, |row| {
            weight += row.weight();
            taken(row);
        });
        (self.totals.rows, self.totals.weight) = (self.totals.rows - rows, self.totals.weight - weight);
        *count -= rows as u32;
        Ok(())
    }

    #[inline(never)]
    fn remove_within(&mut self, key: &R::Key, count: &mut u32, taken: &mut impl FnMut(&R)) -> Decoded<()> {
        let page = Node::page_to_edit(&mut self.kind);
        let totals = &mut self.totals;
        let mut take = |row: &R| {
            (totals.rows, totals.weight) = (totals.rows - 1, totals.weight - row.weight());
            *count -= 1;
            taken(row);
            *count > 0
        };
        let gap: Gap<R> = page.gap(|row, _| row.compare(key).is_ge());
        let mut walk = page.walk_from(&gap);
        if !walk.advance() || walk.row.compare(key).is_ne() {
            return Err(ABSENT);
        }
        while take(&walk.row) && walk.advance() {}
        let after = walk.advance().then(|| walk.row.clone());
        page.replace(gap.offset..page.offset_of(&walk), &gap.before, &after);
        if after.is_none() {
            page.last = gap.before;
        }
        if page.packed.capacity() > 4 * page.packed_bytes() + 64 {
            page.shrink();
        }
        self.totals.memory_bytes = Node::memory_of(page);
        Ok(())
    }
}
