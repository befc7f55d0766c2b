//! Output to a terminal.

use std::fs::File;
use std::io::Read;

use rustix::pty::{self, OpenptFlags};

use crate::support::{Folder, Outcome};

fn on_terminal(folder: &Folder, arguments: &str) -> String {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let child =
        folder.command(arguments).stdout(pty::ioctl_tiocgptpeer(&screen, flags).unwrap()).spawn().unwrap();
    let mut shown = Vec::new();
    // A terminal that nobody has open any more gives an error, and not an end of file.
    let _ = File::from(screen).read_to_end(&mut shown);
    Outcome::of(child).text();
    String::from_utf8(shown).unwrap().replace("\r\n", "\n")
}

#[test]
fn control_characters_in_bodies_are_escaped_on_a_terminal_only() {
    let (folder, body) = (Folder::with_queue(""), "é\u{1b}[2J\n\u{7f}\u{9b}\u{202e}");
    folder.feed("send store q --file -", body).text();
    folder.feed("send store q", b"\xff").text();
    assert_eq!(on_terminal(&folder, "peek store q --all"), "é\\u{1b}[2J\\n\\u{7f}\\u{9b}\\u{202e}\n\\xff\n");
    assert!(on_terminal(&folder, "peek store q --json").contains(r#""é\u001b[2J\n\u007f\u009b\u202e""#));
    assert_eq!(folder.run("peek store q").text(), format!("{body}\n"));
}

#[test]
fn control_characters_in_names_are_escaped() {
    let folder = Folder::empty();
    folder.run("create store a\u{1b}b").text();
    assert!(on_terminal(&folder, "stats store").contains("\na\\u{1b}b  "));
    assert_eq!(on_terminal(&folder, "delete store a\u{1b}b"), "deleted a\\u{1b}b with 0 messages\n");
}

#[test]
fn a_label_cannot_pass_for_a_line_of_a_trace_and_any_script_stays_readable() {
    let folder = Folder::with_queue("");
    folder.feed("send store q --jsonl --as \u{1b}[2J", r#"{"body":"","label":"हिन्दी\n\u202e"}"#).text();
    let shown = on_terminal(&folder, "trace store 1");
    assert!(shown.starts_with("Message 1 (\"हिन्दी\\n\\u{202e}\") is in q.\n"), "{shown}");
    assert!(shown.ends_with("sent to q by \\u{1b}[2J, priority 3\n"), "{shown}");
    assert_eq!(folder.run("trace store 1").text(), shown);
    assert!(on_terminal(&folder, "trace store 1 --json").contains(r"\n\u202e"));
}
