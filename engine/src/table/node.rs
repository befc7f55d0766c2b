//! The tree over the pages: finding a page, and keeping sizes and summaries up to date.

use std::sync::Arc;

use super::page::Page;
use super::{Descent, Row, Search, Summary, Totals};
use crate::format::codec::{Decoded, Input, Malformed};

pub(super) const CHILDREN_MAX: usize = if cfg!(test) { 4 } else { 64 };
pub(super) const PAGE_ROWS_MAX: u64 = if cfg!(test) { 16 } else { 256 };
pub(super) const PAGE_BYTES_MAX: usize = 1000;
/// Two neighbours that together would be no fuller than this become one.
const MERGE_PERCENT: usize = 50;

#[derive(Clone)]
pub(super) struct Node<R: Row> {
    pub(super) totals: Totals,
    pub(super) summary: R::Summary,
    pub(super) kind: Kind<R>,
}

/// The new right sibling of a node that was split.
pub(super) type Split<R> = Option<Arc<Node<R>>>;

#[derive(Clone)]
pub(super) enum Kind<R: Row> {
    Leaf(Page<R>),
    Branch(Vec<Child<R>>),
}

#[derive(Clone)]
pub(super) struct Child<R: Row> {
    /// Keys from here up to the next child's belong to this one. The first child takes lower ones too.
    pub(super) key: R::Key,
    pub(super) node: Arc<Node<R>>,
}

impl<R: Row> Child<R> {
    fn new(node: Arc<Node<R>>) -> Child<R> {
        Child { key: node.edge_page(<[_]>::first).first.key(), node }
    }
}

/// The child that `key` belongs to. Queues work at their two ends, so those are tried first.
#[inline]
pub(super) fn route<R: Row>(children: &[Child<R>], key: &R::Key) -> usize {
    match children {
        [_, second, ..] if *key < second.key => 0,
        [.., last] if *key >= last.key => children.len() - 1,
        _ => children[1..].partition_point(|child| child.key <= *key),
    }
}

impl<R: Row> Node<R> {
    pub(super) fn of_row(row: &R) -> Arc<Node<R>> {
        let mut summary = R::Summary::default();
        summary.add(row);
        let page = Page::new(row.clone());
        let totals = Totals { rows: 1, weight: row.weight(), memory_bytes: Node::memory_of(&page) };
        Arc::new(Node { totals, summary, kind: Kind::Leaf(page) })
    }

    pub(super) fn of_children(nodes: Vec<Arc<Node<R>>>) -> Node<R> {
        Node::of_kind(Kind::Branch(nodes.into_iter().map(Child::new).collect()))
    }

    pub(super) fn of_kind(kind: Kind<R>) -> Node<R> {
        let mut node = Node { totals: Totals::default(), summary: R::Summary::default(), kind };
        node.recount();
        node
    }

    /// Decodes a page, checking that its rows rise from `last_key`.
    pub(super) fn decode_leaf(bytes: &[u8], last_key: &mut Option<R::Key>) -> Decoded<Node<R>> {
        let (mut input, mut row) = (Input(bytes), R::default());
        row.decode_next(&mut input)?;
        let (mut page, mut totals, mut summary) =
            (Page::new(row.clone()), Totals::default(), R::Summary::default());
        page.packed = input.0.to_vec();
        loop {
            if last_key.replace(row.key()).is_some_and(|last| last >= row.key()) {
                return Err(Malformed("rows are out of order"));
            }
            (totals.rows, totals.weight) = (totals.rows + 1, totals.weight + row.weight());
            summary.add(&row);
            let rows_before = totals.rows;
            while row.decode_continuation(&mut input) {
                (totals.rows, totals.weight) = (totals.rows + 1, totals.weight + row.weight());
            }
            if totals.rows > rows_before {
                *last_key = Some(row.key());
                summary.add(&row);
            }
            if input.is_empty() {
                break;
            }
            row.decode_next(&mut input)?;
        }
        page.last = row;
        totals.memory_bytes = Node::memory_of(&page);
        Ok(Node { totals, summary, kind: Kind::Leaf(page) })
    }

    #[inline]
    pub(super) fn memory_of(page: &Page<R>) -> u64 {
        (size_of::<Node<R>>() + page.packed.capacity() + page.first.heap_bytes()) as u64
    }

    /// Makes the totals and the summary exact.
    pub(super) fn recount(&mut self) {
        let (mut totals, mut summary) = (Totals::default(), R::Summary::default());
        match &self.kind {
            Kind::Leaf(page) => {
                page.for_each(|row| {
                    (totals.rows, totals.weight) = (totals.rows + 1, totals.weight + row.weight());
                    summary.add(row);
                });
                totals.memory_bytes = Node::memory_of(page);
            }
            Kind::Branch(children) => children.iter().for_each(|child| {
                totals = totals + child.node.totals;
                summary.merge(&child.node.summary);
            }),
        }
        (self.totals, self.summary) = (totals, summary);
    }

    /// The page that `key` belongs to.
    #[inline]
    pub(super) fn page_for(&self, key: &R::Key) -> &Page<R> {
        self.edge_page(|children| children.get(route(children, key)))
    }

    #[inline]
    pub(super) fn edge_page(&self, edge: impl Fn(&[Child<R>]) -> Option<&Child<R>>) -> &Page<R> {
        let mut node = self;
        loop {
            match &node.kind {
                Kind::Leaf(page) => return page,
                Kind::Branch(children) => node = &edge(children).expect("no branch is empty").node,
            }
        }
    }

    pub(super) fn collect_pages<'a>(&'a self, pages: &mut Vec<&'a Page<R>>) {
        match &self.kind {
            Kind::Leaf(page) => pages.push(page),
            Kind::Branch(children) => children.iter().for_each(|child| child.node.collect_pages(pages)),
        }
    }

    pub(super) fn rank(&self, key: &R::Key) -> u64 {
        match &self.kind {
            Kind::Leaf(page) if *key <= page.first.key() => 0,
            Kind::Leaf(page) if *key > page.last.key() => self.totals.rows,
            Kind::Leaf(page) => page.gap(|row, _| row.key() >= *key).rows,
            Kind::Branch(children) => {
                let (before, rest) = children.split_at(route(children, key));
                before.iter().map(|child| child.node.totals.rows).sum::<u64>() + rest[0].node.rank(key)
            }
        }
    }

    pub(super) fn search(&self, search: &mut impl Search<R>) {
        match (search.node(&self.summary, self.totals), &self.kind) {
            (Descent::Skip, _) => {}
            (Descent::Enter, Kind::Leaf(page)) => page.for_each(|row| search.row(row)),
            (Descent::Enter, Kind::Branch(children)) => {
                children.iter().for_each(|child| child.node.search(search))
            }
        }
    }

    pub(super) fn visit_where(
        &self,
        key: &R::Key,
        wanted: &impl Fn(&R::Summary) -> bool,
        visit: &mut impl FnMut(&R) -> bool,
    ) -> bool {
        match &self.kind {
            _ if !wanted(&self.summary) => true,
            Kind::Leaf(page) => {
                let mut walk = page.walk();
                while walk.row.key() < *key || visit(&walk.row) {
                    if !walk.advance() {
                        return true;
                    }
                }
                false
            }
            Kind::Branch(children) => children[route(children, key)..]
                .iter()
                .all(|child| child.node.visit_where(key, wanted, visit)),
        }
    }

    /// The most promising child comes first, which spares most of the others.
    pub(super) fn least<M: Ord>(
        &self,
        bound: &impl Fn(&R::Summary) -> M,
        measure: &impl Fn(&R) -> M,
        least: &mut Option<R>,
    ) {
        let beats =
            |candidate: M, least: &Option<R>| least.as_ref().is_none_or(|least| candidate < measure(least));
        match &self.kind {
            Kind::Leaf(page) => page.for_each(|row| {
                if beats(measure(row), least) {
                    *least = Some(row.clone());
                }
            }),
            Kind::Branch(children) => {
                let mut nodes: Vec<_> = children.iter().map(|child| &child.node).collect();
                nodes.sort_unstable_by_key(|node| bound(&node.summary));
                for node in nodes {
                    if beats(bound(&node.summary), least) {
                        node.least(bound, measure, least);
                    }
                }
            }
        }
    }

    pub(super) fn sweep(
        node: &mut Arc<Node<R>>,
        wanted: &impl Fn(&R::Summary) -> bool,
        budget: &mut usize,
        claim: &mut impl FnMut(&R) -> bool,
    ) {
        if *budget == 0 || !wanted(&node.summary) {
            return;
        }
        let node = Arc::make_mut(node);
        let mut summary = R::Summary::default();
        match &mut node.kind {
            Kind::Leaf(page) => {
                page.for_each(|row| {
                    if !claim(row) {
                        summary.add(row);
                    }
                });
                *budget = budget.saturating_sub(node.totals.rows as usize);
            }
            Kind::Branch(children) => children.iter_mut().for_each(|child| {
                Node::sweep(&mut child.node, wanted, budget, claim);
                summary.merge(&child.node.summary);
            }),
        }
        node.summary = summary;
    }

    /// Runs `edit` on the leaf that `key` belongs to, with the key at which the next leaf begins.
    #[inline]
    pub(super) fn edit(
        node: &mut Arc<Node<R>>,
        key: &R::Key,
        end: Option<&R::Key>,
        edit: impl FnOnce(&mut Node<R>, Option<&R::Key>) -> Decoded<Split<R>>,
    ) -> Decoded<Split<R>> {
        let node = Arc::make_mut(node);
        let Kind::Branch(children) = &mut node.kind else { return edit(node, end) };
        let index = route(children, key);
        let (child, after) = children[index..].split_first_mut().expect("no branch is empty");
        let before = child.node.totals;
        let right = Node::edit(&mut child.node, key, after.first().map(|next| &next.key).or(end), edit)?;
        let totals = child.node.totals;
        node.totals = node.totals + totals - before;
        if totals.rows >= before.rows || right.is_some() {
            node.summary.merge(&child.node.summary);
            return Ok(right.and_then(|right| node.adopt(index + 1, right)));
        }
        if totals.rows == 0 || (index > 0 && child.node.fullness_percent() < MERGE_PERCENT) {
            node.tidy(index);
        }
        Ok(None)
    }

    fn children(&mut self) -> &mut Vec<Child<R>> {
        let Kind::Branch(children) = &mut self.kind else { unreachable!("a leaf has no children") };
        children
    }

    #[inline(never)]
    fn adopt(&mut self, index: usize, child: Arc<Node<R>>) -> Split<R> {
        self.totals = self.totals + child.totals;
        self.summary.merge(&child.summary);
        let children = self.children();
        children.insert(index, Child::new(child));
        let right = (children.len() > CHILDREN_MAX).then(|| children.split_off(children.len() / 2))?;
        self.recount();
        Some(Arc::new(Node::of_kind(Kind::Branch(right))))
    }

    /// Removes a child that is empty, or merges a small one into the one before it.
    #[inline(never)]
    fn tidy(&mut self, index: usize) {
        let children = self.children();
        let child = &children[index].node;
        if child.totals.rows == 0 {
            let removed = children.remove(index).node.totals;
            self.totals = self.totals - removed;
        } else if child.fullness_percent() + children[index - 1].node.fullness_percent() <= MERGE_PERCENT {
            let right = children.remove(index);
            let left = Arc::make_mut(&mut children[index - 1].node);
            let before = left.totals + right.node.totals;
            left.absorb(&right);
            let after = left.totals;
            self.totals = self.totals + after - before;
        }
    }

    #[inline]
    fn fullness_percent(&self) -> usize {
        match &self.kind {
            Kind::Leaf(page) => (100 * page.packed_bytes() / PAGE_BYTES_MAX)
                .max((100 * self.totals.rows / PAGE_ROWS_MAX) as usize),
            Kind::Branch(children) => 100 * children.len() / CHILDREN_MAX,
        }
    }

    fn absorb(&mut self, right: &Child<R>) {
        match (&mut self.kind, &right.node.kind) {
            (Kind::Leaf(page), Kind::Leaf(other)) => {
                page.append(other);
                page.addresses = Default::default();
            }
            (Kind::Branch(children), Kind::Branch(others)) => {
                // The first child's own key was never a bound: its parent's was.
                children.push(Child { key: right.key.clone(), node: Arc::clone(&others[0].node) });
                children.extend_from_slice(&others[1..]);
            }
            _ => unreachable!("siblings have the same height"),
        }
        self.recount();
    }
}
