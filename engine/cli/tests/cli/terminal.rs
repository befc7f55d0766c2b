//! Output to a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::pty::{self, OpenptFlags};

use crate::support::{Folder, Outcome};

/// The side that the user has, and the program's.
fn terminal() -> (File, File) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let line = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    (screen.into(), line.into())
}

fn on_terminal(folder: &Folder, arguments: &str) -> String {
    let (screen, line) = terminal();
    let child = folder.command(arguments).stdout(line).spawn().unwrap();
    read_screen(screen, child)
}

/// What the terminal shows by the end, when that is typed into it.
fn typed_into(folder: &Folder, arguments: &str, typed: &str) -> String {
    let (mut screen, line) = terminal();
    screen.write_all(typed.as_bytes()).unwrap();
    let mut child = folder.command(arguments).stdin(line.try_clone().unwrap()).stderr(line).spawn().unwrap();
    let mut shown = String::new();
    let _ = screen.read_to_string(&mut shown);
    child.wait().unwrap();
    shown
}

fn read_screen(mut screen: File, child: Child) -> String {
    let mut shown = Vec::new();
    // A terminal that nobody has open any more gives an error, and not an end of file.
    let _ = screen.read_to_end(&mut shown);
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

#[test]
fn a_purge_or_a_delete_asks_first_on_a_terminal() {
    let folder = Folder::with_queue("");
    folder.run("send store q a").text();
    assert!(
        typed_into(&folder, "purge store q", "\n")
            .contains("Discard 1 message of q? [y/N] error: nothing was discarded")
    );
    assert!(typed_into(&folder, "delete store q", "no\n").contains("Delete q with 1 message? [y/N] error"));
    assert_eq!(folder.bodies("q"), "a\n");
    typed_into(&folder, "purge store q", "Y\n");
    assert_eq!(folder.bodies("q"), "");
    assert_eq!(typed_into(&folder, "delete store q --yes", ""), "");
    assert!(folder.stats("q").is_null());
}
