//! The JSON forms. Whatever [`Shown`] writes, [`read_message`] reads back as the same message.

mod base64;
mod files;
mod read;
mod shown;
mod stats;
mod trace;
mod value;

pub use self::files::{log_entry, report};
pub use self::read::read_message;
pub use self::shown::Shown;
pub use self::stats::{of_options, stats};
pub use self::trace::trace;
pub use self::value::{ShownValue, read_value};

/// What went wrong, without the position: serde_json sees one line or value, and calls each line 1.
fn problem(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    text.strip_suffix(&position).unwrap_or(&text).to_owned()
}
