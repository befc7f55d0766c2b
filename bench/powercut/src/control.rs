//! The control: a writer that is no store, and confirms each block of a file with a flush or without one.
//!
//! Its writes bypass the page cache, so only the drive's cache can lose them.

use std::path::Path;

use anyhow::Result;
use restante_wal::disk::{Access, BLOCK_BYTES, Buffer, Disk, SystemDisk};

use crate::notes::{Change, Contents, Held, Item, Note, Notes, Outcome};

const FILE: &str = "blocks";
/// The power must go within this many writes.
pub const BLOCKS: u32 = 64;

fn block(number: u64) -> Buffer {
    Buffer::copy_of(&[number as u8 + 1; BLOCK_BYTES])
}

pub fn write(folder: &Path, notes: &Notes, access: Access) -> Result<()> {
    let file = SystemDisk::new(folder).open(FILE, access)?;
    for number in 0..BLOCKS.into() {
        notes.add(&Note::Attempt(
            number,
            Change { adds: vec![Item(FILE.into(), number)], ..Change::default() },
        ));
        file.write_at(&block(number)[..BLOCK_BYTES], number * BLOCK_BYTES as u64)?;
        notes.add(&Note::Outcome(number, Outcome::Confirmed { ids: Vec::new(), taken: Vec::new() }));
    }
    Ok(())
}

/// Notes the blocks that are whole. The first call makes the file, with all its space written and flushed.
pub fn look(folder: &Path, notes: &Notes) -> Result<()> {
    let (disk, bytes) = (SystemDisk::new(folder), BLOCKS as usize * BLOCK_BYTES);
    let mut buffer = Buffer::new(bytes);
    if !folder.exists() {
        disk.make()?;
        let file = disk.open(FILE, Access::Create)?;
        file.write_at(&buffer[..bytes], 0)?;
        file.sync().and_then(|()| disk.sync())?;
    }
    disk.open(FILE, Access::Read)?.read_at(&mut buffer[..bytes], 0)?;
    let blocks = (0..).zip(buffer[..bytes].chunks(BLOCK_BYTES));
    let whole = blocks.filter(|(number, found)| **found == block(*number)[..BLOCK_BYTES]);
    let held = whole.map(|(number, _)| Held { item: Item(FILE.into(), number), id: None, is_locked: false });
    notes.add(&Note::Found(Contents { held: held.collect(), ..Contents::default() }));
    Ok(())
}
