//! How much memory a thread has in buffers. They are mapped, so a counting allocator does not see them.

use std::cell::Cell;

thread_local! {
    /// Now, and at most. Below zero on a thread that drops the buffers of others.
    static MAPPED_BYTES: Cell<(i64, i64)> = const { Cell::new((0, 0)) };
}

/// Counts a buffer for as long as it lives.
pub(in crate::disk) struct Mapped(i64);

impl Mapped {
    pub(in crate::disk) fn new(bytes: usize) -> Mapped {
        add(bytes as i64);
        Mapped(bytes as i64)
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        add(-self.0);
    }
}

fn add(bytes: i64) {
    MAPPED_BYTES.with(|cell| cell.update(|(now, most)| (now + bytes, most.max(now + bytes))));
}

/// The most that the buffers which `work` makes on this thread take at one time, touched or not.
pub fn buffer_bytes_max(work: impl FnOnce()) -> u64 {
    MAPPED_BYTES.set((0, 0));
    work();
    MAPPED_BYTES.get().1 as u64
}
