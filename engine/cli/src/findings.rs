//! Running a check or a copy of a store's files, and showing its report.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use bytesize::ByteSize;
use restante::{Report, StoreFiles};

use crate::output::Output;
use crate::{json, progress, report, units};

/// `doing` says what the work is, as in "checking".
pub fn gather(
    directory: &Path,
    doing: &str,
    work: impl FnOnce(&StoreFiles) -> restante::Result<Report>,
) -> restante::Result<Report> {
    let read = Arc::new(AtomicU64::new(0));
    let noted = Arc::clone(&read);
    let files = StoreFiles::new(directory).on_progress(move |bytes| noted.store(bytes, Relaxed));
    progress::during(|| format!("{doing}: {} read", ByteSize(read.load(Relaxed))), || work(&files))
}

/// As in "3 messages, 1.2 KiB".
pub fn contents(found: &Report) -> String {
    format!("{}, {}", units::show_messages(found.messages), ByteSize(found.bytes))
}

/// Prints the report, and then `summary`. `advice` is what there is to say if it tells of damage.
pub fn show(found: &Report, as_json: bool, summary: &str, advice: &str) -> Result<()> {
    let mut output = Output::new()?;
    if as_json {
        output.json_line(&json::report(found))?;
    } else {
        lines(found).chain([summary.to_owned()]).try_for_each(|line| output.line(line))?;
    }
    output.flush()?;
    if !found.is_sound() {
        report::damage(advice);
    }
    Ok(())
}

fn lines(found: &Report) -> impl Iterator<Item = String> {
    let damage = found.damage.iter().map(|error| format!("found: {error}"));
    let losses = found.losses.iter().map(|loss| format!("lost: {loss}"));
    let names = found
        .stand_ins
        .iter()
        .map(|name| format!("lost: the definition of a queue or topic, for which {name} stands in"));
    let doubtful = (found.dead_lettered > 0).then(|| {
        format!(
            "in doubt: {}, which a salvage puts into $deadletter",
            units::show_messages(found.dead_lettered)
        )
    });
    let cut = (found.cut_bytes > 0).then(|| {
        format!("left out: a last write of {}, which a crash has torn, or damage", ByteSize(found.cut_bytes))
    });
    damage.chain(losses).chain(names).chain(doubtful).chain(cut)
}
