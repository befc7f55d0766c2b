//! What a server on a store does that beanstalkd does not.

use restante::{Cause, Filter, Message, QueueOptions};
use restante_beanstalk::{ServerOptions, tube_options};

use crate::support::Ours;

#[test]
fn jobs_keep_their_states_and_counts_across_a_restart() {
    let ours = Ours::start();
    let mut client = ours.connect();
    client.expect(&[
        ("use mail", "USING mail"),
        ("watch idle", "WATCHING 2"),
        ("put 7 0 70 1\r\na", "INSERTED 1"),
        ("put 8 0 80 1\r\nb", "INSERTED 2"),
        ("put 9 0 90 1\r\nc", "INSERTED 3"),
        ("reserve-job 1", "RESERVED 1 1\r\na"),
        ("bury 1 1", "BURIED"),
        ("reserve-job 2", "RESERVED 2 1\r\nb"),
        ("release 2 2 500", "RELEASED"),
        ("reserve-job 3", "RESERVED 3 1\r\nc"),
        ("watch empty", "WATCHING 3"),
        ("pause-tube empty 600", "PAUSED"),
        ("pause-tube mail 600", "PAUSED"),
    ]);
    client.send("reserve");
    ours.connect().await_figures("stats", "current-waiting", "1");
    let ours = ours.restart();
    assert_eq!(client.reply(), "");

    let (mut client, keys) = (ours.connect(), "tube state pri delay ttr reserves releases buries");
    assert_eq!(client.figures("stats-job 1", keys), "mail buried 1 0 70 1 0 1");
    assert_eq!(client.figures("stats-job 2", keys), "mail delayed 2 500 80 1 1 0");
    assert_eq!(client.figures("stats-job 3", keys), "mail ready 9 0 90 1 0 0");
    assert!(client.figures("stats-tube mail", "pause-time-left").parse::<u32>().unwrap() > 500);
    assert_eq!(client.tubes(), "default empty mail");
    assert_eq!(ours.store.queue("mail").unwrap().stats().wait().unwrap().failed_deliveries, 0);
}

#[test]
fn commands_that_are_sent_together_share_their_flushes() {
    const JOBS: u64 = 200;
    let ours = Ours::start();
    let mut client = ours.connect();
    let flushes = || ours.store.stats().wait().unwrap().flushes.group_size.count();
    let mut flushes_for = |command: fn(u64) -> String, word: &str| {
        let before = flushes();
        client.send(&Vec::from_iter((1..=JOBS).map(command)).join("\r\n"));
        assert!((1..=JOBS).all(|_| client.reply().starts_with(word)));
        flushes() - before
    };
    assert!((1..JOBS / 2).contains(&flushes_for(|_| "put 1 600 600 1\r\na".to_owned(), "INSERTED")));
    assert!((1..JOBS / 2).contains(&flushes_for(|id| format!("reserve-job {id}"), "RESERVED")));
    assert!((1..JOBS / 2).contains(&flushes_for(|id| format!("delete {id}"), "DELETED")));
}

#[test]
fn a_trace_of_a_jobs_id_names_its_clients() {
    let ours = Ours::start();
    ours.connect().expect(&[
        ("put 1 0 60 1\r\na", "INSERTED 1"),
        ("reserve", "RESERVED 1 1\r\na"),
        ("bury 1 1", "BURIED"),
    ]);
    let story = ours.store.trace(1).wait().unwrap().stories.remove(0);
    let (told, client) = (
        story.events.iter().map(|event| (event.cause, event.by.clone())),
        Some(format!("pid {}", std::process::id())),
    );
    assert_eq!(
        Vec::from_iter(told),
        [Cause::Sent, Cause::Delivered, Cause::Rejected].map(|cause| (cause, client.clone()))
    );
}

#[test]
fn a_job_that_its_workers_die_of_is_buried_if_its_queue_says_so() {
    let ours = Ours::with(ServerOptions::new(), |store| {
        store.create_queue("default", tube_options().max_deliveries(2)).wait().unwrap();
    });
    let mut client = ours.connect();
    client.expect(&[("put 1 0 60 1\r\na", "INSERTED 1")]);
    ours.connect().expect(&[("reserve", "RESERVED 1 1\r\na"), ("quit", "")]);
    for _ in 0..2 {
        ours.connect().expect(&[("reserve", "RESERVED 1 1\r\na")]);
    }
    client.await_figures("stats-job 1", "state reserves", "buried 3");
}

#[test]
fn only_queues_that_nobody_has_set_up_are_deleted() {
    let ours = Ours::with(ServerOptions::new().keep("kept"), |store| {
        let plain = ["left-over", "kept", "target"].map(|name| (name, tube_options()));
        for (name, options) in
            [("set-up", QueueOptions::new()), ("source", tube_options().forward_to("target"))]
                .into_iter()
                .chain(plain)
        {
            store.create_queue(name, options).wait().unwrap();
        }
    });
    ours.store.create_queue("later", QueueOptions::new()).wait().unwrap();
    let mut client = ours.connect();
    for name in ["set-up", "kept", "source", "target", "later", "passing", "default"] {
        client.expect(&[(&format!("use {name}"), &format!("USING {name}"))]);
    }
    let names = Vec::from_iter(ours.store.queues().unwrap().iter().map(|queue| queue.name().to_owned()));
    assert_eq!(names.join(" "), "default kept later set-up source target");
    assert_eq!(client.tubes(), names.join(" "));
}

#[test]
fn a_tube_that_many_enter_and_leave_at_once_takes_every_job() {
    let ours = Ours::start();
    std::thread::scope(|scope| {
        for mut client in [(); 4].map(|()| ours.connect()) {
            scope.spawn(move || {
                for _ in 0..100 {
                    client.expect(&[("use busy", "USING busy")]);
                    let id = client.ask("put 1 0 60 0\r\n").strip_prefix("INSERTED ").unwrap().to_owned();
                    client.expect(&[("use default", "USING default"), (&format!("delete {id}"), "DELETED")]);
                }
            });
        }
    });
    assert_eq!(ours.connect().tubes(), "default");
    assert!(ours.store.queue("busy").is_err());
}

#[test]
fn a_put_to_a_topic_reaches_its_subscriptions() {
    let ours = Ours::with(ServerOptions::new(), |store| {
        let topic = store.create_topic("news", QueueOptions::new()).wait().unwrap();
        topic.subscribe("a", None::<Filter>, tube_options()).wait().unwrap();
    });
    ours.connect().expect(&[
        ("use news", "USING news"),
        ("put 1 0 60 1\r\na", "INSERTED 1"),
        ("watch news/a", "WATCHING 2"),
        ("reserve", "RESERVED 1 1\r\na"),
        ("delete 1", "DELETED"),
    ]);
}

#[test]
fn the_id_of_a_topics_copies_means_only_those_of_the_clients_own_tubes() {
    let ours = Ours::with(ServerOptions::new(), |store| {
        let topic = store.create_topic("news", QueueOptions::new()).wait().unwrap();
        for name in ["a", "b", "c"] {
            topic.subscribe(name, None::<Filter>, tube_options()).wait().unwrap();
        }
        topic.send(Message::new("x")).wait().unwrap();
    });
    ours.connect().expect(&[
        ("delete 1", "NOT_FOUND"),
        ("watch news", "BAD_FORMAT"),
        ("watch news/b", "WATCHING 2"),
        ("watch news/c", "WATCHING 3"),
        ("delete 1", "NOT_FOUND"),
        ("reserve", "RESERVED 1 1\r\nx"),
        ("reserve", "RESERVED 1 1\r\nx"),
        ("delete 1", "DELETED"),
        ("delete 1", "DELETED"),
        ("delete 1", "NOT_FOUND"),
        ("use news/a", "USING news/a"),
        ("delete 1", "DELETED"),
    ]);
}

#[test]
fn a_tube_that_is_forwarded_to_is_there_from_the_start() {
    let ours = Ours::with(ServerOptions::new(), |store| {
        store.create_queue("default", tube_options().forward_to("target")).wait().unwrap();
    });
    let mut client = ours.connect();
    client.expect(&[("put 1 0 60 1\r\na", "INSERTED 1")]);
    assert_eq!(client.figures("stats-job 1", "tube state"), "target ready");
}

#[test]
fn what_is_no_tube_stays_out_of_sight() {
    let ours = Ours::with(ServerOptions::new(), |store| {
        let odd = store.create_queue("two\nlines", QueueOptions::new()).wait().unwrap();
        odd.send(Message::new("a")).wait().unwrap();
        store.create_queue("default", tube_options().journal(true)).wait().unwrap();
    });
    let mut client = ours.connect();
    client.expect(&[
        ("put 1 0 60 1\r\nb", "INSERTED 2"),
        ("reserve", "RESERVED 2 1\r\nb"),
        ("delete 2", "DELETED"),
    ]);
    client.expect(&[("peek 1", "NOT_FOUND"), ("peek 2", "NOT_FOUND"), ("delete 2", "NOT_FOUND")]);
    for name in ["default/$journal", "x/$deadletter", "$deadletter", "$outgoing/x"] {
        client.expect(&[
            (&format!("watch {name}"), "BAD_FORMAT"),
            (&format!("stats-tube {name}"), "NOT_FOUND"),
        ]);
    }
    assert_eq!(client.tubes(), "default");
    assert_eq!(client.figures("stats", "current-jobs-ready"), "0");
}

#[test]
fn a_refused_put_says_whether_to_try_later_or_elsewhere() {
    let ours = Ours::with(ServerOptions::new(), |store| {
        store.create_queue("default", tube_options().max_messages(1)).wait().unwrap();
    });
    let mut client = ours.connect();
    client.expect(&[("put 1 0 60 1\r\na", "INSERTED 1"), ("put 1 0 60 1\r\nb", "OUT_OF_MEMORY")]);
    ours.server.drain();
    client.expect(&[
        ("reserve", "RESERVED 1 1\r\na"),
        ("delete 1", "DELETED"),
        ("put 1 0 60 1\r\nb", "DRAINING"),
    ]);
    assert_eq!(client.figures("stats", "draining total-jobs"), "true 1");
}
