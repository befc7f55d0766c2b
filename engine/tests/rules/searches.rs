//! Finding messages by their texts, sends that stored nothing, and the story of a queue.

use restante::Cause::*;
use restante::{Find, Redrive, Refusal, Subject};

use crate::support::*;

fn found(world: &World, find: Find) -> Vec<Subject> {
    trace(world, find).stories.into_iter().map(|story| story.subject).collect()
}

#[test]
fn messages_that_are_gone_are_found_by_their_texts_within_a_time_range() {
    each_way(|world| {
        let (queue, began) = (world.create(defaults()), world.clock.now());
        let [a, b, c] = ["a", "b", "c"].map(|name| {
            let id = send(&queue, message("").message_id(name).correlation_id("cart").label("a"));
            world.clock.advance(HOUR);
            id
        });
        drain(&queue);
        world.interrupt();
        let searches = [
            (Find::message_id("a"), vec![a]),
            (Find::message_id("cart"), vec![]),
            (Find::label("a"), vec![a, b, c]),
            (Find::correlation_id("cart").since(began + HOUR), vec![b, c]),
            (Find::correlation_id("cart").until(began + HOUR), vec![a, b]),
            (Find::label("a").limit(2), vec![b, c]),
        ];
        for (find, ids) in searches {
            assert_eq!(found(world, find), Vec::from_iter(ids.into_iter().map(Subject::Message)));
        }
        assert!(
            trace(world, Find::label("a").limit(2)).more && !trace(world, Find::label("a").limit(3)).more
        );
        assert_eq!(causes(&story(world, Find::label("a").until(began))), [Sent, Delivered, Completed]);
    });
}

#[test]
fn a_long_label_is_found_even_when_it_is_cut_within_a_letter() {
    let (world, label) = (World::new(Way::Plain), "é".repeat(300));
    let id = send(&world.create(defaults()), message("").label(&*label));
    assert_eq!(found(&world, Find::label(&label)), [Subject::Message(id)]);
}

#[test]
fn a_refused_send_is_found_with_its_reason() {
    each_way(|world| {
        let named = |name: &str| message("").message_id(name);
        let create = |name, options| world.create_named(name, options).acting_as("shop");
        let (full, _) = world.filled(defaults().max_messages(1), ["a"]);
        let [paused, deleted, open] = ["paused", "deleted", "open"].map(|name| create(name, defaults()));
        paused.pause_sends(FOR_EVER).wait().unwrap();
        deleted.delete().wait().unwrap();
        let refusals = [
            (full.acting_as("shop"), Refusal::QueueFull),
            (paused, Refusal::Paused),
            (deleted, Refusal::QueueNotFound),
            (create("strict", defaults().require_encrypted(true)), Refusal::Mismatch),
            (open.dead_letters(), Refusal::NotAllowed),
            (open.clone(), Refusal::LimitExceeded),
            (open, Refusal::Aborted),
        ];
        for (queue, refusal) in &refusals {
            let sent = named(&refusal.to_string());
            if *refusal == Refusal::Aborted {
                let mut transaction = world.store.acting_as("shop").transaction();
                transaction.send(queue, sent);
                transaction.abort().wait().unwrap();
            } else {
                let header = vec![0; if *refusal == Refusal::LimitExceeded { 70_000 } else { 0 }];
                queue.send(sent.header(header)).wait().unwrap_err();
            }
        }
        assert_eq!(stats(&full).refused, 1);
        world.interrupt();
        for (queue, refusal) in refusals {
            println!("{refusal}");
            let story = story(world, Find::message_id(&refusal.to_string()));
            assert_eq!((&story.subject, causes(&story)), (&Subject::Refused, vec![Refused]));
            let event = &story.events[0];
            assert_eq!(
                (event.refusal, &*event.queue, event.by.as_deref()),
                (Some(refusal), queue.name(), Some("shop"))
            );
        }
    });
}

#[test]
fn a_duplicate_is_told_in_the_story_of_the_first() {
    each_way(|world| {
        let queue = world.create(defaults().duplicate_window(HOUR));
        let id = send(&queue, message("a").message_id("order-99"));
        send(&queue.acting_as("retrier"), message("a").message_id("order-99").label("again"));
        drain(&queue);
        stats(&queue);
        world.interrupt();
        for find in [Find::id(id), Find::message_id("order-99"), Find::label("again")] {
            let story = story(world, find);
            assert_eq!(causes(&story), [Sent, Duplicate, Delivered, Completed]);
            assert_eq!(story.events[1].by.as_deref(), Some("retrier"));
        }
    });
}

#[test]
fn a_refusal_is_told_with_the_time_at_which_it_happened() {
    let world = World::new(Way::Plain);
    let (queue, began) = (world.create(defaults().require_encrypted(true)), world.clock.now());
    queue.send(message("").label("a")).wait().unwrap_err();
    world.clock.advance(HOUR);
    send(&queue, message("").encrypted());
    assert_eq!(story(&world, Find::label("a").until(began)).events[0].time, began);
}

/// Files are made ahead, full of zeros, so their sizes say little.
fn filled_bytes(world: &World) -> usize {
    let filled = |bytes: &mut Vec<u8>| bytes.iter().filter(|byte| **byte != 0).count();
    world.disk.names().iter().map(|name| world.disk.edit(name, filled)).sum()
}

#[test]
fn a_flood_of_refusals_is_counted_exactly_and_takes_little_space() {
    const FLOOD: u64 = 50_000;
    let mut world = World::with(Way::PowerCut, Options::new());
    let (queue, mut random) = (world.create(defaults().require_encrypted(true)), fastrand::Rng::with_seed(1));
    for _ in 0..FLOOD {
        let label = format!("{:0200}", random.u128(..));
        queue.send(message("").label(label).correlation_id("flood")).wait().unwrap_err();
    }
    assert_eq!(stats(&queue).refused, FLOOD);
    // Listed one by one, they would take ten times as much.
    assert!(filled_bytes(&world) < 1 << 20, "{}", filled_bytes(&world));
    assert_eq!(stats(&world.interrupt()).refused, FLOOD);
    let listed = trace(&world, Find::correlation_id("flood").limit(10_000));
    assert!(listed.stories.len() < 1000);
    assert_eq!(listed.stories.len() as u64 + listed.unlisted_sends, FLOOD);
    let told = story(&world, Find::queue("orders")).events.into_iter().filter(|event| event.cause == Refused);
    assert_eq!(told.map(|event| event.count).sum::<u64>(), FLOOD);
}

#[test]
fn a_trace_by_id_says_that_duplicates_were_only_counted() {
    const FLOOD: u64 = 2000;
    each_way(|world| {
        let queue = world.create(defaults().duplicate_window(HOUR));
        let (plain, id) = (send(&queue, message("")), send(&queue, message("").message_id("m")));
        let again = (0..FLOOD).map(|n| message("").message_id("m").label(format!("{n:0200}")));
        queue.send_batch(again).wait().unwrap();
        assert_eq!(stats(&queue).duplicates, FLOOD);
        world.interrupt();
        let told = trace(world, id);
        let listed = told.stories[0].events.len() as u64 - 1 + told.stories[0].omitted_events;
        assert!(listed < FLOOD && told.to_string().contains("came too fast to be listed"), "{told}");
        assert_eq!((listed + told.unlisted_sends, trace(world, plain).unlisted_sends), (FLOOD, 0));
    });
}

#[test]
fn a_queues_story_says_who_took_how_many_and_who_changed_it() {
    each_way(|world| {
        let began = world.clock.now();
        let queue = world.store.acting_as("ada").create_queue("orders", defaults()).wait().unwrap();
        (0..6).for_each(|_| _ = send(&queue.acting_as("shop"), message("")));
        send(&world.create_named("other", defaults()), message(""));
        world.clock.advance(HOUR);
        for name in ["billing-1", "billing-2", "billing-1"] {
            next(&world.interrupt().receiver(name)).complete().wait().unwrap();
        }
        world.clock.advance(HOUR);
        let queue = world.queue("orders").acting_as("bob");
        settle(&queue, Settlement::dead_letter("bad", ""));
        queue.dead_letters().redrive(Redrive::all()).wait().unwrap();
        queue.set_options(defaults().max_deliveries(3)).wait().unwrap();
        queue.purge().wait().unwrap();
        queue.delete().wait().unwrap();
        world.interrupt_store();
        let events = story(world, Find::queue("orders")).events;
        let told = events.iter().map(|event| (event.cause, event.by.as_deref().unwrap_or(""), event.count));
        let expected = [
            (QueueCreated, "ada", 0),
            (Sent, "shop", 6),
            (Delivered, "billing-1", 2),
            (Completed, "", 3),
            (Delivered, "billing-2", 1),
            (Delivered, "worker", 1),
            (Rejected, "", 1),
            (Redriven, "bob", 1),
            (QueueChanged, "bob", 0),
            (Purged, "bob", 3),
            (QueueDeleted, "bob", 0),
        ];
        assert_eq!(Vec::from_iter(told), expected);
        assert!(events[8].detail.as_ref().unwrap().contains("max deliveries is 3"));
        assert_eq!(
            story(world, Find::queue("orders").since(began + HOUR).until(began + HOUR)).events,
            events[2..5]
        );
        assert_eq!(story(world, Find::queue("orders").limit(2)).events, events[9..]);
        assert_eq!(story(world, Find::queue("never")).events, []);
    });
}

#[test]
fn statistics_give_priorities_and_the_age_of_the_oldest_message() {
    each_way(|world| {
        let queue = world.create(defaults());
        send(&queue, message("oldest").priority(9));
        world.clock.advance(seconds(10));
        queue.send_batch([message("b"), message("c"), message("d").delay(HOUR)]).wait().unwrap();
        world.clock.advance(seconds(5));
        let queue = world.interrupt();
        let figures = stats(&queue);
        assert_eq!(
            (figures.ready_by_priority, figures.oldest_age),
            (vec![(9, 1), (3, 2)], Some(seconds(15)))
        );
        drain(&queue);
        assert_eq!(stats(&queue).oldest_age, Some(seconds(5)));
    });
}
