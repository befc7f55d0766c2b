//! Two driven stores get the same commands. One runs on undisturbed; the other is checkpointed, closed
//! and cut off at random, and given the commands again. They must answer alike, and end alike.

use std::time::Duration;

use fastrand::Rng;
use restante::driven::{Answer, CallId, Command, Driven, Operations, Time};
use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{
    Browse, Filter, Message, Options, QueueOptions, Receive, Redrive, Retention, Settlement, Token, WhenFull,
};

const STEPS: usize = 250;
const SEEDS: u64 = 12;
const QUEUES: [&str; 6] = ["a", "b", "inbox", "news", "news/odd", "a/$deadletter"];

fn millis(chance: &mut Rng) -> Duration {
    Duration::from_millis(chance.u64(1..3000))
}

fn furnishing() -> Vec<Command> {
    let (options, second) = (QueueOptions::new().lock(Duration::from_secs(1)), Duration::from_secs(1));
    let dead_letters = Retention::new().max_bytes(30_000).max_age(9 * second);
    vec![
        Command::create_queue(
            "a",
            options.clone().max_deliveries(2).backoff(second / 3).dead_letter_retention(dead_letters),
        ),
        Command::create_queue(
            "b",
            options.clone().duplicate_window(2 * second).max_messages(40).when_full(WhenFull::DiscardOldest),
        ),
        Command::create_queue("inbox", options.clone().forward_to("a")),
        Command::create_topic("news", QueueOptions::new()),
        Command::subscribe("news", "all", None, options.clone().forward_to("a")),
        Command::subscribe("news", "odd", Filter::sql("n = 1").ok(), options.journal(true)),
    ]
}

fn message(chance: &mut Rng) -> Message {
    let message = Message::new(vec![chance.u8(..); chance.usize(..20)]).priority(chance.u32(2..5));
    let message = if chance.bool() { message.ttl(millis(chance)) } else { message };
    match chance.u8(..5) {
        0 | 1 => message.delay(millis(chance)),
        2 => message.message_id(chance.u8(..9).to_string()).property("n", 1),
        _ => message,
    }
}

fn command(chance: &mut Rng, tokens: &[Token]) -> Command {
    let (queue, receiver) = (chance.choice(QUEUES).unwrap(), chance.u32(..3));
    let recent = chance.choice(tokens.iter().rev().take(4).copied());
    let settlements = [
        Settlement::complete(),
        Settlement::abandon(),
        Settlement::defer(),
        Settlement::dead_letter("bad", ""),
    ];
    let (how, queues) = (chance.choice(settlements).unwrap(), [queue.to_owned(), "b".to_owned()]);
    // More than the timers deal with in a slice.
    let many = if chance.u8(..16) == 0 { 5000 } else { chance.usize(1..4) };
    let command = match chance.u8(..20) {
        0..7 => Command::send(queue, (0..many).map(|_| message(chance))),
        7..12 => Command::receive(&queues[..chance.usize(1..3)], receiver, many, Receive::new()),
        12..15 => Command::settle(recent, how),
        15 => {
            let mut operations = Operations::new();
            recent.into_iter().for_each(|token| operations.settle(token, how.clone()));
            operations.send(queue, message(chance));
            operations.compare_and_set(
                b"key",
                chance.bool().then_some(&[chance.u8(..2)][..]),
                Some(&[chance.u8(..2)]),
            );
            Command::commit(operations)
        }
        16 => chance
            .choice([Command::renew(recent), Command::undo_receive(recent), Command::abort(recent)])
            .unwrap(),
        17 => chance
            .choice([Command::close_receiver(&queues, receiver), Command::drop_receiver(&queues, None)])
            .unwrap(),
        18 => {
            let pause = Command::pause_deliveries(queue, millis(chance));
            chance.choice([pause, Command::purge(queue), Command::tick()]).unwrap()
        }
        _ => Command::redrive("a/$deadletter", Redrive::all().to(chance.choice(["a", "inbox"]).unwrap())),
    };
    command.acting_as("ada")
}

/// All that a caller can see, but for what depends on the moment of looking.
fn contents(store: &Driven) -> Vec<String> {
    let view = store.view();
    let mut lines = vec![format!("{:?}", view.keys().get("key").wait())];
    for stats in view.stats().wait().unwrap().queues {
        lines.push(format!(
            "{} {:?} {:?} {:?}",
            stats.name,
            stats.held,
            stats.left,
            (stats.entered, stats.duplicates, stats.failed_deliveries)
        ));
        let page =
            view.queue(&stats.name).unwrap().browse(Browse::new().max_messages(65_536)).wait().unwrap();
        lines.extend(page.messages.iter().map(|message| {
            let times = (message.sent_at(), message.due_at(), message.expires_at());
            format!(
                "{message:?} {:?} {times:?} {:?} {:?}",
                message.body(),
                message.tally(),
                message.dead_lettered()
            )
        }));
    }
    lines
}

fn told(answer: restante::Result<Answer>) -> Result<Answer, String> {
    answer.map_err(|refusal| refusal.to_string())
}

#[test]
fn stores_that_get_the_same_commands_stay_alike_whatever_befalls_one() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut repeated = 0;
    for seed in (number("RESTANTE_SEED", 0)..).take(number("RESTANTE_SEEDS", SEEDS) as usize) {
        println!("RESTANTE_SEED={seed}");
        repeated += run(seed);
    }
    assert!(repeated > 0, "no crash ever took a command back");
}

/// Gives how many commands had to be given again.
fn run(seed: u64) -> usize {
    let (mut chance, options) = (Rng::with_seed(seed), Options::new().segment_bytes(256 << 10));
    let (steady, mut disk) =
        (simulation::open_driven(&options, &SimulatedDisk::seeded(0)).unwrap(), SimulatedDisk::seeded(seed));
    let open = |disk: &SimulatedDisk| simulation::open_driven(&options.clone().cache_bytes(0), disk).unwrap();
    let (mut shaken, mut time) = (open(&disk), Time::new(1_800_000_000_000, 0));
    let (mut log, mut tokens, mut repeated, mut furnishing) =
        (Vec::new(), Vec::new(), 0, furnishing().into_iter());
    for index in 1..=STEPS as u64 {
        let passed = chance.choice([0, 0, 1, 50, 400, 2000]).unwrap();
        time = Time::new(
            time.wall_millis + passed - if chance.u8(..50) == 0 { 700 } else { 0 },
            time.steady_millis + passed,
        );
        let mut command = furnishing.next().unwrap_or_else(|| command(&mut chance, &tokens));
        if chance.u8(..4) == 0 {
            command = command.once(CallId::new(chance.u128(..3), index / 8));
        }
        let bytes = command.to_bytes();
        let answer = told(steady.apply(index, time, &bytes).unwrap().unwrap());
        if let Ok(Answer::Locked(locked)) = &answer {
            tokens.extend(locked);
        }
        log.push((time, bytes, answer));

        let mut next = index;
        if chance.u8(..12) == 0 {
            // It strikes in a flush, which may lie within the timers or the forwarding before a command.
            disk.plan(chance.u64(..3), Fault::PowerCut);
        }
        while let Some((time, bytes, answer)) = log.get(next as usize - 1) {
            let applied = shaken.apply(next, *time, bytes).map(|applied| {
                assert!(
                    told(applied.unwrap()) == *answer || disk.has_crashed(),
                    "command {next} does not give {answer:?}"
                );
            });
            assert!(applied.is_ok() || disk.has_crashed(), "{applied:?}");
            let ends = match chance.u8(..24) {
                0 => shaken.close().is_ok(),
                1..4 => shaken.flush().wait().is_err(),
                4 | 5 => simulation::upkeep(&shaken.view(), || {}).is_err(),
                _ => false,
            };
            next += 1;
            if ends || disk.has_crashed() {
                disk = disk.restart(Fault::PowerCut);
                drop(shaken);
                shaken = open(&disk);
                repeated += (next - 1 - shaken.applied()) as usize;
                next = shaken.applied() + 1;
            }
        }
    }
    disk.calm();
    let (ours, theirs) = (contents(&shaken), contents(&steady));
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(ours.len(), theirs.len());
    repeated
}
