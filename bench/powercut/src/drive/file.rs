//! The medium as a FUSE filesystem whose root is its one file. A loop device turns a flush into an fsync of it.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, FopenFlags, INodeNo, LockOwner, OpenFlags, ReplyAttr, ReplyData,
    ReplyEmpty, ReplyOpen, ReplyWrite, Request, WriteFlags,
};
use parking_lot::Mutex;

use super::medium::Medium;

#[derive(Clone)]
pub(super) struct DriveFile {
    pub(super) medium: Arc<Mutex<Medium>>,
    openings: Arc<AtomicUsize>,
    flush_time: Duration,
}

impl DriveFile {
    pub(super) fn new(medium: Medium, flush_time: Duration) -> DriveFile {
        DriveFile { medium: Arc::new(Mutex::new(medium)), openings: Arc::default(), flush_time }
    }

    pub(super) fn is_open(&self) -> bool {
        self.openings.load(SeqCst) > 0
    }
}

impl fuser::Filesystem for DriveFile {
    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let attributes = FileAttr {
            ino,
            size: self.medium.lock().bytes() as u64,
            blocks: 0,
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind: FileType::RegularFile,
            perm: 0o600,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        };
        reply.attr(&Duration::from_secs(3600), &attributes);
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        self.openings.fetch_add(1, SeqCst);
        // The page cache must not stand between the loop device and the medium.
        reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO);
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.openings.fetch_sub(1, SeqCst);
        reply.ok();
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.medium.lock().read(offset as usize..offset as usize + size as usize) {
            Some(bytes) => reply.data(bytes),
            None => reply.error(Errno::EIO),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let is_written = self.medium.lock().write(offset as usize, bytes);
        if is_written { reply.written(bytes.len() as u32) } else { reply.error(Errno::EIO) }
    }

    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        if !self.flush_time.is_zero() {
            // The usual slack would add up to 50 µs.
            let _ = rustix::thread::set_current_timer_slack(Some(NonZeroU64::MIN));
            thread::sleep(self.flush_time);
        }
        let is_flushed = self.medium.lock().flush();
        if is_flushed { reply.ok() } else { reply.error(Errno::EIO) }
    }
}
