//! A drive with a volatile write cache, for real filesystems to be mounted on.
//!
//! The drive is a file that this process serves from memory through FUSE, under a loop device. It needs root.
//!
//! Only other processes may use its files. A process that is killed while it waits for a drive that
//! it serves itself can never end.

mod drive;
mod watch;

pub use self::drive::{Cut, Drive, Filesystem, Mounted, Shape};
pub use self::watch::{Running, Watch};
