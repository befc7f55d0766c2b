//! A closed store as one stream of bytes: a header with a version, each file with its name, size and checksum, and a zero.

use std::io::{self, Read, Write};
use std::sync::Arc;

use restante_wal::disk::{Access, BLOCK_BYTES, Buffer, Directory, Disk, FileName};

use super::{begin, destination};
use crate::model::error::{Error, Result};

const MAGIC: &[u8; 17] = b"restante snapshot";
const VERSION: u8 = 1;
const CHUNK_BYTES: usize = 1 << 20;

fn failed(action: &'static str, directory: &Directory) -> impl Fn(io::Error) -> Error + use<> {
    let path = directory.path().to_owned();
    move |cause| Error::Io { action, path: path.clone(), cause: cause.into() }
}

fn chunks(size: u64) -> impl Iterator<Item = (u64, usize)> {
    (0..size)
        .step_by(CHUNK_BYTES)
        .map(move |offset| (offset, (size - offset).min(CHUNK_BYTES as u64) as usize))
}

/// Sends the store in a directory, and removes it whatever happens.
pub(crate) fn send(scratch: Arc<dyn Disk>, out: &mut dyn Write) -> Result<()> {
    let directory = Directory::new(scratch);
    let sent = send_files(&directory, out);
    sent.and(destination::remove_store(&directory))
}

fn send_files(directory: &Directory, out: &mut dyn Write) -> Result<()> {
    let (unsent, mut buffer) = (failed("send the snapshot in", directory), Buffer::new(CHUNK_BYTES));
    out.write_all(&[&MAGIC[..], &[VERSION]].concat()).map_err(&unsent)?;
    // The manifest comes last, since that makes the files a store.
    for (tag, kind) in destination::kinds().into_iter().enumerate().rev() {
        for name in directory.list(kind)? {
            let file = directory.open(name, Access::Read)?;
            let size = file.size()?;
            let head = [&[tag as u8 + 1][..], &name.number.to_le_bytes(), &size.to_le_bytes()].concat();
            let mut checksum = crc32c::crc32c(&head);
            out.write_all(&head).map_err(&unsent)?;
            for (offset, bytes) in chunks(size) {
                file.read_exactly(&mut buffer[..bytes], offset)?;
                checksum = crc32c::crc32c_append(checksum, &buffer[..bytes]);
                out.write_all(&buffer[..bytes]).map_err(&unsent)?;
            }
            out.write_all(&checksum.to_le_bytes()).map_err(&unsent)?;
        }
    }
    out.write_all(&[0]).and_then(|()| out.flush()).map_err(unsent)
}

/// Makes a store where there is none. It reads no further than the stream goes, and if it fails, it leaves no store.
pub(crate) fn receive(input: &mut dyn Read, disk: Arc<dyn Disk>) -> Result<()> {
    destination::fill_new_directory(Arc::clone(&disk), |directory, _locked| {
        // The caller may give up its own store for this one, so it must be one that this release opens.
        receive_files(input, directory).and_then(|()| begin(&disk).map(drop))
    })
}

fn receive_files(input: &mut dyn Read, directory: &Directory) -> Result<()> {
    let (unread, mut buffer) = (failed("receive a snapshot into", directory), Buffer::new(CHUNK_BYTES));
    let mut read = |bytes: &mut [u8]| input.read_exact(bytes).map_err(&unread);
    let require = |holds: bool, problem| holds.then_some(()).ok_or(Error::Invalid { problem });
    let (mut header, mut head, mut stored_checksum) = ([0; MAGIC.len() + 1], [0; 13], [0; 4]);
    let kinds = destination::kinds();
    read(&mut header)?;
    let [magic @ .., version] = header;
    require(magic == *MAGIC && version >= VERSION, "the bytes are no snapshot")?;
    require(version == VERSION, "a later release wrote the snapshot; upgrade")?;
    loop {
        read(&mut head[..1])?;
        // So the files are there before the manifest that names them is.
        directory.sync()?;
        let Some(kind) = usize::from(head[0]).checked_sub(1) else {
            return require(!directory.list(kinds[0])?.is_empty(), "the snapshot ends too early");
        };
        read(&mut head[1..])?;
        let [_, a, b, c, d, size @ ..] = head;
        let (size, mut checksum) = (u64::from_le_bytes(size), crc32c::crc32c(&head));
        let is_possible = kind < kinds.len() && size.is_multiple_of(BLOCK_BYTES as u64);
        require(is_possible, "the snapshot was damaged on its way")?;
        let file = directory
            .open(FileName { kind: kinds[kind], number: u32::from_le_bytes([a, b, c, d]) }, Access::Create)?;
        for (offset, bytes) in chunks(size) {
            read(&mut buffer[..bytes])?;
            checksum = crc32c::crc32c_append(checksum, &buffer[..bytes]);
            file.write_at(&buffer[..bytes], offset)?;
        }
        read(&mut stored_checksum)?;
        require(checksum.to_le_bytes() == stored_checksum, "the snapshot was damaged on its way")?;
        file.sync()?;
    }
}
