//! The broker between the two machines, and the senders and receivers on them.

use std::time::Duration;

use fastrand::Rng;
use restante::simulation;
use restante_wal::disk::sim::Trial;

use super::model::{Exit, Kind, Letter, Model, number_of};
use super::node::{Node, Wire};
use super::support::*;
use crate::chance::NOISE;
use crate::machine::{Outcome, answer};

const QUEUES: [&str; 3] = ["orders", "small", "strict"];
const SMALL_TTL: Duration = Duration::from_secs(90);
/// The text for a window and the last fingerprint. That of one more fingerprint would not fit.
const REMEMBERED_BYTES_MAX: usize = 200;

pub struct Run {
    chance: Rng,
    clock: ManualClock,
    shop: Node,
    depot: Node,
    /// Each with the number of crashes that its store had had when it was made.
    outgoing: Option<(u64, Outgoing)>,
    incoming: Option<(u64, Incoming)>,
    there: Wire,
    back: Wire,
    trouble: u8,
    model: Model,
    /// The depot's crashes when its queues were last looked at.
    crashes_seen: u64,
}

fn held_in(depot: &Store) -> Outcome<Vec<StoredMessage>> {
    let mut held = Vec::new();
    for name in QUEUES {
        let page = answer(depot, depot.queue(name)?.browse(Browse::new().max_messages(65_536)))?;
        assert!(page.next.is_none());
        held.extend(page.messages);
    }
    Ok(held)
}

impl Run {
    pub fn new(trial: &mut Trial) -> Run {
        let (mut chance, clock) = (trial.chance.fork(), new_clock());
        let (mut shop, mut depot) = (Node::new(trial, &clock), Node::new(trial, &clock));
        depot.store.set_transfer_options(TransferOptions::new().names(["depot"])).wait().unwrap();
        let options = [
            QueueOptions::new().journal(chance.bool()),
            QueueOptions::new().max_messages(2).ttl(SMALL_TTL),
            QueueOptions::new().transactions(Transactions::Required),
        ];
        for (name, options) in QUEUES.into_iter().zip(options) {
            depot.store.create_queue(name, options.max_deliveries(None)).wait().unwrap();
        }
        shop.begin_faults();
        depot.begin_faults();
        let (trouble, (outgoing, incoming, there, back, model)) = (chance.u8(2..35), Default::default());
        Run { chance, clock, shop, depot, outgoing, incoming, there, back, trouble, model, crashes_seen: 0 }
    }

    pub fn step(&mut self) {
        match self.chance.u8(..100) {
            0..14 => self.send(),
            14..28 => self.ship(),
            28..46 => self.accept(),
            46..54 => self.ship_second_receipts(),
            54..72 => self.acknowledge(),
            72..85 => self.receive(),
            85 => self.purge(),
            86 => (self.outgoing, self.incoming) = (None, None),
            87..90 => {
                let node = if self.chance.bool() { &mut self.shop } else { &mut self.depot };
                node.attempt(|store| Ok(simulation::upkeep(store, || {})?));
                self.look(&[]);
            }
            _ => {
                let millis = [300, 3000, 40_000][self.chance.usize(..3)];
                let time = Duration::from_millis(self.chance.u64(..millis));
                self.pass(time);
            }
        }
    }

    fn pass(&mut self, time: Duration) {
        self.clock.advance(time);
        self.shop.tick();
        self.depot.tick();
        self.look(&[]);
    }

    fn outgoing(&mut self) -> Outgoing {
        while self.outgoing.as_ref().is_none_or(|(crashes, _)| *crashes != self.shop.crashes) {
            let crashes = self.shop.crashes;
            self.outgoing = self.shop.attempt(|store| Ok((crashes, answer(store, store.outgoing("depot"))?)));
        }
        self.outgoing.clone().unwrap().1
    }

    fn incoming(&mut self) -> Incoming {
        while self.incoming.as_ref().is_none_or(|(crashes, _)| *crashes != self.depot.crashes) {
            let (crashes, sender) = (self.depot.crashes, self.shop.store.uuid());
            self.incoming = self.depot.attempt(|store| Ok((crashes, answer(store, store.incoming(sender))?)));
        }
        self.incoming.clone().unwrap().1
    }

    fn compose(&mut self, kind: Kind) -> (&'static str, Message) {
        let chance = &mut self.chance;
        let queue = ["orders", "orders", "orders", "small", "small", "strict", "nowhere"][chance.usize(..7)];
        // Only a short time is likely to run out while the envelope is on its way.
        let most = [8, 8, 120][chance.usize(..3)];
        let [ttl, reach] = [(); 2].map(|()| (chance.u8(..4) == 0).then(|| chance.u32(1..most) * SECOND));
        let (wants_journal, now) = (chance.u8(..4) == 0, self.clock.now());
        let from = chance.usize(..100_000);
        let body = from..from + if chance.u8(..10) == 0 { 9000 } else { 20 };
        let mut message = Message::new(NOISE.slice(body.clone()))
            .label(self.model.letters.len().to_string())
            .priority(chance.u32(2..5));
        message = ttl.into_iter().fold(message, Message::ttl);
        message = reach.into_iter().fold(message, Message::time_to_reach);
        message = if wants_journal { message.journal() } else { message };
        self.model.letters.push(Letter {
            kind,
            queue,
            body,
            wants_journal,
            reach_by: now + reach.unwrap_or(4 * DAY).min(ttl.unwrap_or(Duration::MAX)),
            expires_at: ttl.map(|ttl| now + ttl),
            is_confirmed: false,
            went_out: false,
            entered_as: None,
            entered_at: None,
            exit: None,
        });
        (queue, if kind == Kind::Express { message.express() } else { message })
    }

    fn send(&mut self) {
        let kinds = [Kind::Express, Kind::Plain, Kind::Plain, Kind::Transactional, Kind::Transactional];
        let (kind, outgoing, first) =
            (kinds[self.chance.usize(..5)], self.outgoing(), self.model.letters.len());
        let count = if kind == Kind::Transactional { self.chance.usize(1..4) } else { 1 };
        let mut messages: Vec<_> = (0..count).map(|_| self.compose(kind)).collect();
        let sent = self.shop.attempt(|store| {
            if kind != Kind::Transactional {
                let (queue, message) = messages.remove(0);
                return answer(store, outgoing.to(queue)?.send(message)).map(drop);
            }
            let mut transaction = store.transaction();
            for (queue, message) in messages {
                transaction.send(&outgoing.to(queue)?, message);
            }
            answer(store, transaction.commit()).map(drop)
        });
        self.model.letters[first..].iter_mut().for_each(|letter| letter.is_confirmed = sent.is_some());
    }

    fn ship(&mut self) {
        let (outgoing, count) = (self.outgoing(), self.chance.usize(1..20));
        for envelope in
            self.shop.attempt(|store| answer(store, outgoing.take(count, NOW))).unwrap_or_default()
        {
            let label = envelope.label().unwrap();
            self.model.letters[label.parse::<usize>().unwrap()].went_out = true;
            self.there.packets.push(envelope.to_bytes());
        }
    }

    fn ship_second_receipts(&mut self) {
        let (incoming, count) = (self.incoming(), self.chance.usize(1..20));
        let receipts = self.depot.attempt(|store| answer(store, incoming.take(count, NOW)));
        self.back.packets.extend(receipts.iter().flatten().map(Receipt::to_bytes));
        self.look(&[]);
    }

    fn accept(&mut self) {
        for packets in self.there.arrivals(&mut self.chance, self.trouble).chunks(100) {
            let envelopes = packets.iter().map(|bytes| Envelope::from_bytes(bytes).unwrap());
            let receipts = self.depot.attempt(|store| answer(store, store.accept(envelopes)));
            self.back.packets.extend(receipts.iter().flatten().map(Receipt::to_bytes));
            self.look(&[]);
        }
    }

    fn acknowledge(&mut self) {
        for packets in self.back.arrivals(&mut self.chance, self.trouble).chunks(100) {
            let receipts = packets.iter().map(|bytes| Receipt::from_bytes(bytes).unwrap());
            let thanks = self.shop.attempt(|store| answer(store, store.acknowledge(receipts)));
            self.there.packets.extend(thanks.iter().flatten().map(Envelope::to_bytes));
        }
    }

    fn receive(&mut self) {
        let (queue, way, mut tried) = (QUEUES[self.chance.usize(..3)], self.chance.u8(..8), Vec::new());
        let done = self.depot.attempt(|store| {
            let (receiver, mut transaction) = (store.queue(queue)?.receiver("worker"), store.transaction());
            for delivery in answer(store, receiver.receive_batch(3, NOW))? {
                let (settlement, exit) = match way {
                    0 => (Settlement::abandon(), None),
                    1 => (Settlement::dead_letter("bad", ""), Some(Exit::Lost(Refusal::Rejected))),
                    _ => (Settlement::complete(), (way != 2).then_some(Exit::Received)),
                };
                tried.extend(exit.map(|exit| (number_of(&delivery), exit)));
                match way {
                    2 | 3 => transaction.settle(delivery.token(), settlement),
                    _ => answer(store, delivery.settle(settlement))?,
                }
            }
            if way == 3 {
                answer(store, transaction.commit())?;
            }
            Ok(())
        });
        self.look(&tried);
        let has_left = |(number, exit): &(usize, Exit)| self.model.letters[*number].exit == Some(*exit);
        assert!(done.is_none() || tried.iter().all(has_left), "a settlement was undone: {tried:?}");
    }

    fn purge(&mut self) {
        let queue = QUEUES[self.chance.usize(..3)];
        let held = self.model.held().filter(|(number, _)| self.model.letters[*number].queue == queue);
        let tried: Vec<_> = held.map(|(number, _)| (number, Exit::Lost(Refusal::Purged))).collect();
        self.depot.attempt(|store| answer(store, store.queue(queue)?.purge()));
        self.look(&tried);
    }

    /// Notes what has entered the depot's queues. What has left must have expired, or be among the `tried`.
    fn look(&mut self, tried: &[(usize, Exit)]) {
        let now = self.clock.now();
        let mut held = std::iter::repeat_with(|| self.depot.attempt(held_in)).flatten().next().unwrap();
        held.sort_by_key(StoredMessage::id);
        held.iter().for_each(|message| self.model.see(message, now));
        let gone: Vec<_> =
            self.model.held().filter(|(_, id)| held.iter().all(|held| held.id() != *id)).collect();
        for (number, _) in gone {
            let letter = &mut self.model.letters[number];
            let of_queue = letter.entered_at.filter(|_| letter.queue == "small").map(|time| time + SMALL_TTL);
            let may_expire = letter.expires_at.into_iter().chain(of_queue).any(|time| time <= now);
            letter.exit = Some(match tried.iter().find(|(tried, _)| *tried == number) {
                Some((_, exit)) => *exit,
                None if letter.kind == Kind::Express && self.depot.crashes > self.crashes_seen => {
                    Exit::ExpressDiscarded
                }
                None if may_expire => Exit::Lost(Refusal::Expired),
                None => panic!("{number} has vanished: {letter:?}"),
            });
        }
        // A crash straight after the look shows only in the next.
        if held.iter().all(|message| !message.is_express()) {
            self.crashes_seen = self.depot.crashes;
        }
    }

    /// Ends the faults, and goes on until nothing is under way.
    pub fn heal(&mut self) {
        self.shop.end_faults();
        self.depot.end_faults();
        self.trouble = 0;
        self.look(&[]);
        self.settle();
        self.there.release_strays();
        self.back.release_strays();
        self.settle();
    }

    fn settle(&mut self) {
        for _ in 0..200 {
            self.ship();
            self.accept();
            (0..6).for_each(|_| self.receive());
            self.ship_second_receipts();
            self.acknowledge();
            self.accept();
            let held = [stats(self.outgoing().queue()).held, incoming_stats(&self.depot.store).held];
            if held == [Held::default(); 2] && self.back.packets.is_empty() {
                return;
            }
            self.pass(2 * SECOND);
        }
        panic!("it never settles: {:?}", (stats(self.outgoing().queue()), incoming_stats(&self.depot.store)));
    }

    /// Gives the outcome for each message.
    pub fn check(&mut self) -> Vec<String> {
        check_accounts(&self.shop.store);
        check_accounts(&self.depot.store);
        for name in QUEUES {
            let QueueStats { entered, left, .. } = stats(&self.depot.store.queue(name).unwrap());
            let seen = self
                .model
                .letters
                .iter()
                .filter(|letter| letter.queue == name && letter.entered_as.is_some());
            // A crash may take an express message before it is seen.
            let unseen = entered.checked_sub(seen.count() as u64);
            assert!(unseen.is_some_and(|unseen| unseen <= left.express_discarded), "{unseen:?} in {name}");
        }
        let entered = self.model.letters.iter().filter(|letter| letter.entered_as.is_some());
        let owed = entered.filter(|letter| letter.kind == Kind::Transactional).count();
        assert_eq!(incoming_stats(&self.depot.store).left.transferred, owed as u64);
        let outcomes = self.model.judge(&self.shop.store);
        self.check_memory();
        outcomes
    }

    /// One more envelope tells the depot that all before it is settled.
    fn check_memory(&mut self) {
        let outgoing = self.outgoing();
        answer(&self.shop.store, outgoing.to("nowhere").unwrap().send(message("last"))).unwrap();
        let envelopes = answer(&self.shop.store, outgoing.take(1, NOW)).unwrap();
        answer(&self.depot.store, self.depot.store.accept(envelopes)).unwrap();
        let described_bytes = || simulation::describe(&self.depot.store).unwrap().len();
        let with = described_bytes();
        let incoming = self.depot.store.queue(&incoming_stats(&self.depot.store).name).unwrap();
        incoming.delete().wait().unwrap();
        self.depot.store.incoming(self.shop.store.uuid()).wait().unwrap();
        let remembered = with - described_bytes();
        assert!(remembered < REMEMBERED_BYTES_MAX, "{remembered} bytes are remembered");
    }
}
