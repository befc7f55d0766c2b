//! Every file and directory call, behind a trait that has a simulated twin.
//!
//! All that is particular to an operating system, and all `unsafe`, is in this module. The owner of
//! a log keeps its own files beside it through the same [`Directory`], so that they take part in
//! the same simulated crashes.

mod buffer;
mod directory;
mod gather;
mod limited;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod platform;
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod sim;
mod system;
mod wall_steps;

use std::fmt::Debug;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

pub use buffer::Buffer;
pub use directory::{Directory, FileName, OpenFile};
pub use gather::{Extent, Gather};
pub use limited::LimitedDisk;
#[cfg(feature = "simulation")]
pub use sim::{Fault, SimulatedDisk};
pub use system::SystemDisk;
pub use wall_steps::WallSteps;

/// The unit of all I/O: buffers, offsets and lengths are multiples of it.
pub const BLOCK_BYTES: usize = 4096;

/// One directory on a drive.
pub trait Disk: Debug + Send + Sync {
    /// Where the directory is, for messages.
    fn path(&self) -> &Path;

    /// Makes the directory if it is missing, and makes its name durable.
    fn make(&self) -> io::Result<()>;

    /// Takes the directory for one writer until the guard is dropped, or gives `None` if another has it.
    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>>;

    /// The names in the directory.
    fn list(&self) -> io::Result<Vec<String>>;

    /// Opens a file.
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>>;

    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Makes the creations and removals so far durable.
    fn sync(&self) -> io::Result<()>;

    /// Carries out several reads, together where the system can.
    fn read_many(&self, reads: &mut [Read<'_>]) {
        reads.iter_mut().for_each(Read::perform);
    }

    /// Which of the fast paths are in use.
    fn io_path(&self) -> IoPath;

    /// Bits for a salt or an identity. A simulation takes them from its seed.
    #[doc(hidden)]
    fn random(&self) -> u128 {
        random()
    }
}

fn random() -> u128 {
    uuid::Uuid::new_v4().as_u128()
}

/// An open file.
pub trait File: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills the buffer, or as much of it as lies before the end of the file, and says how much.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Writes all of the bytes.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;

    /// Extends the file to `size` bytes, and sets the space for them aside.
    fn allocate(&self, size: u64) -> io::Result<()>;

    /// Makes the contents and the length durable. Later reads show what the drive holds.
    fn sync(&self) -> io::Result<()>;

    /// The system's descriptor, if there is one.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading.
    Read,
    /// Writing.
    Write,
    /// Writing, into a new and empty file that replaces any of that name.
    Create,
    /// Reading and writing, where each write is durable when it returns.
    Durable,
}

/// One of several reads.
pub struct Read<'a> {
    /// From which file.
    pub file: &'a dyn File,
    /// From where in it.
    pub offset: u64,
    /// Into what.
    pub buffer: &'a mut [u8],
    /// The outcome, as from [`File::read_at`].
    pub result: io::Result<usize>,
}

impl Read<'_> {
    fn perform(&mut self) {
        self.result = self.file.read_at(self.buffer, self.offset);
    }
}

/// Which fast paths a disk uses. The promises and the files are the same without them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoPath {
    /// Whether I/O bypasses the page cache.
    pub direct: bool,
    /// Whether several reads go out together, through io_uring.
    pub ring: bool,
}
