//! Reading a table's rows in order. It lends each row, so that none is copied unless it is wanted.

use super::Row;
use super::node::{Kind, Node, route};
use super::page::Walk;

pub(crate) struct Cursor<'a, R: Row> {
    root: Option<&'a Node<R>>,
    /// `None` once it has passed the last row.
    walk: Option<Walk<'a, R>>,
    /// The key at which the next page begins.
    next_page: Option<R::Key>,
}

impl<'a, R: Row> Cursor<'a, R> {
    #[inline]
    pub(super) fn new(root: Option<&'a Node<R>>, key: R::Key) -> Cursor<'a, R> {
        let mut cursor = Cursor { root, walk: None, next_page: None };
        cursor.descend(key);
        cursor
    }

    #[inline]
    pub(crate) fn row(&self) -> Option<&R> {
        self.walk.as_ref().map(|walk| &walk.row)
    }

    #[inline]
    pub(crate) fn advance(&mut self) {
        if self.walk.as_mut().is_some_and(|walk| !walk.advance()) {
            match self.next_page.take() {
                Some(key) => self.descend(key),
                None => self.walk = None,
            }
        }
    }

    /// Goes forward to the first row at or after `key`.
    #[inline]
    pub(crate) fn seek(&mut self, key: R::Key) {
        if self.next_page.as_ref().is_some_and(|next_page| *next_page <= key) {
            self.descend(key.clone());
        }
        while self.row().is_some_and(|row| row.key() < key) {
            self.advance();
        }
    }

    /// Shows `visit` each row until it answers `false`, and stays on that row.
    #[inline]
    pub(crate) fn visit_while(&mut self, mut visit: impl FnMut(&R) -> bool) {
        while self.row().is_some_and(&mut visit) {
            self.advance();
        }
    }

    #[inline]
    fn descend(&mut self, mut key: R::Key) {
        (self.walk, self.next_page) = (None, None);
        let mut next = self.root;
        while let Some(node) = next {
            next = match &node.kind {
                Kind::Branch(children) => {
                    let index = route(children, &key);
                    self.next_page =
                        children.get(index + 1).map(|child| child.key.clone()).or(self.next_page.take());
                    Some(&children[index].node)
                }
                Kind::Leaf(page) if page.last.key() < key => self.next_page.take().and_then(|next_page| {
                    key = next_page;
                    self.root
                }),
                Kind::Leaf(page) => {
                    let walk = self.walk.insert(page.walk());
                    while walk.row.key() < key && walk.advance() {}
                    None
                }
            };
        }
    }
}

impl<R: Row> Iterator for Cursor<'_, R> {
    type Item = R;

    fn next(&mut self) -> Option<R> {
        let row = self.row().cloned();
        self.advance();
        row
    }
}
