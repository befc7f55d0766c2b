//! Runs the `console` blocks of each page, in order and in one folder. `…` there stands for any text.

use crate::support::Folder;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cli.md");
const CHECKLIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/where-did-my-message-go.md");
const TOPICS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/topics.md");

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, later_pattern)) = pattern.split_once('…') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|rest| matches(later_pattern, rest))
    })
}

#[test]
fn the_examples_print_what_the_manual_shows() {
    run_examples(MANUAL);
}

#[test]
fn each_cause_of_a_missing_message_shows_as_the_manual_says() {
    run_examples(CHECKLIST);
}

#[test]
fn topics_and_forwarding_work_as_the_manual_says() {
    run_examples(TOPICS);
}

fn run_examples(page: &str) {
    let (manual, folder) = (std::fs::read_to_string(page).unwrap(), Folder::empty());
    let blocks = manual.split("```console").skip(1).map(|rest| rest.split_once("\n```").unwrap().0);
    let examples: Vec<&str> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(examples.len() > 10);
    for example in examples {
        let (command, expected) = example.split_once('\n').unwrap_or((example, ""));
        let output = folder.shell(&format!("exec 2>&1; {command}")).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let lines_match = expected.lines().zip(printed.lines()).all(|(pattern, line)| matches(pattern, line));
        assert!(lines_match && expected.lines().count() == printed.lines().count(), "$ {command}\n{printed}");
        let is_failure = expected.contains("error: ") || expected.contains("damage: ");
        assert_eq!(output.status.success(), !is_failure, "$ {command}");
    }
}

#[test]
fn the_manual_names_every_flag_and_each_verb_has_examples() {
    let (manual, folder) = (std::fs::read_to_string(MANUAL).unwrap(), Folder::empty());
    let overview = folder.run("--help").text();
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let verbs = listed.map_while(|line| line.split_whitespace().next()).filter(|verb| *verb != "help");
    for verb in verbs {
        let help = folder.run(&format!("{verb} --help")).text();
        assert!(help.contains(&format!("Examples:\n  restante {verb} ")), "{help}");
        let words = help.split(|letter: char| !letter.is_ascii_lowercase() && letter != '-');
        for flag in words.filter(|word| word.starts_with("--")) {
            assert!(manual.contains(flag), "{verb} {flag}");
        }
    }
}
