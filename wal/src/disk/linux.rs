//! The calls that are particular to Linux. `portable.rs` has the same names for other systems.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use io_uring::{IoUring, opcode, types};
use memmap2::{Advice, MmapMut};

use super::Read;

pub(super) const OPEN_DIRECT: i32 = libc::O_DIRECT;
/// With O_DSYNC a write returns only after a flush of the drive's cache, or a write through it.
pub(super) const OPEN_DURABLE: i32 = libc::O_DSYNC;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const RING_ENTRIES: usize = 64;

/// Both are hints, so a refusal changes nothing that matters.
pub(super) fn advise(map: &MmapMut) {
    // A fork would make these pages copy-on-write under a transfer that is in flight (see open(2)).
    let _ = map.advise(Advice::DontFork);
    if map.len() >= HUGE_PAGE_BYTES {
        let _ = map.advise(Advice::HugePage);
    }
}

pub(super) fn leave_direct(file: &File) -> io::Result<()> {
    // SAFETY: the descriptor is open for the call, and F_SETFL takes an integer. Of the flags that
    // it can change we only ever set O_DIRECT, so zero clears just that one.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, 0) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// A timer whose reads fail with ECANCELED once for each time that the wall clock is set (see timerfd_create(2)).
pub(super) fn timer_until_step() -> io::Result<File> {
    // SAFETY: the arguments are integers.
    let timer = match unsafe { libc::timerfd_create(libc::CLOCK_REALTIME, libc::TFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    let never = libc::timespec { tv_sec: libc::time_t::MAX, tv_nsec: 0 };
    set_timer(&timer, libc::TFD_TIMER_ABSTIME | libc::TFD_TIMER_CANCEL_ON_SET, never).map(|()| timer)
}

pub(super) fn expire(timer: &File) -> io::Result<()> {
    set_timer(timer, 0, libc::timespec { tv_sec: 0, tv_nsec: 1 })
}

fn set_timer(timer: &File, flags: i32, it_value: libc::timespec) -> io::Result<()> {
    let setting = libc::itimerspec { it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 }, it_value };
    // SAFETY: the descriptor is open and the setting alive for the call, and the old setting may be null.
    match unsafe { libc::timerfd_settime(timer.as_raw_fd(), flags, &setting, std::ptr::null_mut()) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

pub(super) fn allocate(file: &File, size: u64) -> io::Result<()> {
    let size = size.try_into().map_err(|_| io::ErrorKind::FileTooLarge)?;
    loop {
        // SAFETY: the descriptor is open for the call, and the other arguments are integers.
        if unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, size) } == 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

/// After a failed write-back Linux keeps the page and marks it clean, so the cache can show bytes
/// that the drive never took.
pub(super) fn forget_cached(file: &File) {
    // SAFETY: the descriptor is open for the call, and the other arguments are integers.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
}

/// A ring for reads alone. A ring can outlive a killed process, and a late read harms nobody.
pub(super) struct Ring(IoUring);

impl Ring {
    pub(super) fn new() -> io::Result<Ring> {
        IoUring::builder().dontfork().build(RING_ENTRIES as u32).map(Ring)
    }

    /// Sets the result of each read that the kernel completed. After an error the ring still holds
    /// requests that were never submitted, so it is consumed.
    pub(super) fn read(mut self, reads: &mut [Read<'_>]) -> io::Result<Ring> {
        for wave in reads.chunks_mut(RING_ENTRIES) {
            let queued = self.queue(wave);
            self.complete(wave, queued)?;
        }
        Ok(self)
    }

    fn queue(&mut self, wave: &mut [Read<'_>]) -> usize {
        let mut submissions = self.0.submission();
        for (index, read) in wave.iter_mut().enumerate() {
            let (Some(descriptor), Ok(length)) = (read.file.descriptor(), read.buffer.len().try_into())
            else {
                continue;
            };
            let entry =
                opcode::Read::new(types::Fd(descriptor.as_raw_fd()), read.buffer.as_mut_ptr(), length)
                    .offset(read.offset)
                    .build()
                    .user_data(index as u64);
            // SAFETY: the buffer and the file are borrowed by `read`, which outlives `complete`, and
            // that returns only when each submitted request has ended. Others are never submitted.
            if unsafe { submissions.push(&entry) }.is_err() {
                break;
            }
        }
        submissions.len()
    }

    fn complete(&mut self, wave: &mut [Read<'_>], mut outstanding: usize) -> io::Result<()> {
        while outstanding > 0 {
            let entered = self.0.submit_and_wait(outstanding);
            for completion in self.0.completion() {
                outstanding -= 1;
                let result = completion.result();
                wave[completion.user_data() as usize].result =
                    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
            }
            let in_flight = outstanding - self.0.submission().len();
            match entered {
                Err(error) if in_flight == 0 && error.kind() != io::ErrorKind::Interrupted => {
                    return Err(error);
                }
                // The kernel may still write to the buffers, so there is no leaving yet.
                Err(_) => std::thread::yield_now(),
                Ok(_) => {}
            }
        }
        Ok(())
    }
}
