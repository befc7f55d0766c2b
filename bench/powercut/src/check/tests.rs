//! Changes a real store behind the notes' back, and sees that the check says how.

use restante::{Queue, Receive, Store, StoredMessage};
use tempfile::TempDir;

use super::*;
use crate::notes::{self, Notes};
use crate::writer::{Writer, body};

struct Scene {
    store: Store,
    mail: Queue,
    notes: Notes,
}

fn mail(number: u64) -> Item {
    Item("mail".into(), number)
}

impl Scene {
    fn attempt(&self, call: u64, removes: &[u64], adds: &[u64]) {
        let [removes, adds] = [removes, adds].map(|numbers| numbers.iter().copied().map(mail).collect());
        self.notes.add(&Note::Attempt(call, Change { removes, adds, takes: None }));
    }

    fn confirm(&self, call: u64, ids: &[u64]) {
        self.notes.add(&Note::Outcome(call, Outcome::Confirmed { ids: ids.to_vec(), taken: Vec::new() }));
    }

    fn send(&self, number: u64) -> u64 {
        self.mail.send(body::message(number)).wait().unwrap().id
    }

    fn remove_first(&self) -> StoredMessage {
        let taken = self.mail.receiver("test").receive(Receive::new().delete()).wait().unwrap();
        StoredMessage::clone(&taken.unwrap())
    }
}

/// The check of a store that was sent numbers 1 and 2, with confirmation, and was then changed.
fn verdict(change: impl FnOnce(&Scene)) -> Result<(), Fault> {
    let home = TempDir::new().unwrap();
    let (folder, path) = (home.path().join("store"), home.path().join("notes"));
    let (store, notes) = (Store::open(&folder).unwrap(), Notes::open(&path).unwrap());
    let scene = Scene { mail: store.create_queue("mail", Default::default()).wait().unwrap(), store, notes };
    scene.attempt(0, &[], &[1, 2]);
    scene.confirm(0, &[scene.send(1), scene.send(2)]);
    change(&scene);
    scene.store.close().unwrap();
    if let Err(error) =
        Writer::new(&folder, scene.notes.clone(), 1).visit(0, &mut fastrand::Rng::with_seed(1))
    {
        scene.notes.add_error(&error);
    }
    Checker::default().read(notes::read(&path).unwrap())
}

#[track_caller]
fn assert_caught(complaint: &str, change: impl FnOnce(&Scene)) {
    let fault = verdict(change).expect_err("the check fails").to_string();
    assert!(fault.contains(complaint), "{fault}");
}

#[test]
fn a_loss_is_caught() {
    assert_caught("number 1 in mail is lost", |scene| drop(scene.remove_first()));
}

#[test]
fn a_resurrection_is_caught() {
    assert_caught("number 1 in mail is back", |scene| {
        scene.attempt(1, &[1], &[]);
        scene.confirm(1, &[]);
    });
}

#[test]
fn a_resurrection_is_caught_even_after_a_second_removal() {
    assert_caught("number 1 in mail is back", |scene| {
        for call in [1, 2] {
            scene.attempt(call, &[1], &[]);
            scene.confirm(call, &[]);
        }
        scene.remove_first();
    });
}

#[test]
fn a_duplicate_is_caught() {
    assert_caught("number 2 in mail is there twice", |scene| _ = scene.send(2));
}

#[test]
fn a_message_that_was_never_sent_or_was_refused_is_caught() {
    assert_caught("number 3 in mail was never sent", |scene| _ = scene.send(3));
    assert_caught("number 3 in mail was never sent", |scene| {
        scene.attempt(1, &[], &[3]);
        scene.notes.add(&Note::Outcome(1, Outcome::Refused));
        scene.send(3);
    });
}

#[test]
fn a_transaction_in_doubt_passes_whole_or_absent_and_half_is_caught() {
    for (removes, sends) in [(false, false), (true, true), (true, false), (false, true)] {
        let verdict = verdict(|scene| {
            scene.attempt(1, &[1], &[3]);
            removes.then(|| scene.remove_first());
            sends.then(|| scene.send(3));
        });
        let is_right =
            if removes == sends { verdict.is_ok() } else { matches!(verdict, Err(Fault::Partial(_))) };
        assert!(is_right, "{removes} {sends} {verdict:?}");
    }
}

#[test]
fn a_receive_and_delete_in_doubt_excuses_no_more_than_it_asked_for() {
    let take = |count| {
        verdict(|scene| {
            scene
                .notes
                .add(&Note::Attempt(1, Change { takes: Some(("mail".into(), 1)), ..Change::default() }));
            (0..count).for_each(|_| drop(scene.remove_first()));
        })
    };
    assert!(matches!((take(1), take(2)), (Ok(()), Err(Fault::Lost(_)))));
}

#[test]
fn an_id_that_changes_repeats_or_falls_is_caught() {
    assert_caught("it had another", |scene| _ = scene.mail.send(scene.remove_first().to_message()).wait());
    for (id, complaint) in [(2, "another message had that"), (0, "a higher one was known")] {
        assert_caught(complaint, |scene| {
            scene.attempt(1, &[], &[3]);
            scene.confirm(1, &[id]);
        });
    }
}

#[test]
fn a_wrong_count_is_caught() {
    assert_caught("mail counts 3 messages as entered, but 2 have", |scene| {
        scene.mail.remove(scene.send(3)).wait().unwrap();
    });
}

#[test]
fn only_an_error_after_the_cut_is_excused_and_never_a_wrong_body() {
    let trouble = || Note::Trouble("no answer".into());
    assert!(Checker::default().read(vec![Note::Cut, trouble()]).is_ok());
    assert!(Checker::default().read(vec![trouble(), Note::Cut]).is_err());
    assert_caught("id 3 in mail has a wrong body", |scene| {
        scene.notes.add(&Note::Cut);
        scene.mail.send(restante::Message::new("no body of the writer's")).wait().unwrap();
    });
}
