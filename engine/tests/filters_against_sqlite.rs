//! Generated predicates and messages, judged by a topic's subscriptions and by SQLite.
//!
//! They keep to where the two languages overlap: like types, no division by zero, no overflow, and no
//! `%` on floats. `RESTANTE_SEED=n` repeats one seed, and `RESTANTE_SEEDS=n` runs that many.
#![allow(clippy::unwrap_used)]

use fastrand::Rng;
use restante::simulation::{self, SimulatedDisk};
use restante::{Browse, Filter, Message, Options, Queue, QueueOptions, Unmatched, Value};
use rusqlite::types::Value as Cell;
use rusqlite::{Connection, params_from_iter};

const SEEDS: u64 = 20;
const PREDICATES: usize = 200;
const MESSAGES: usize = 40;

/// Few values, so that equalities often hold. The large ones lie where floats cannot tell neighbours apart.
const INTEGERS: [i64; 7] = [-7, -1, 0, 1, 2, 3, 12];
const LARGE: [i64; 5] = [1 << 53, (1 << 53) + 1, i64::MAX, -i64::MAX, 2];
const FLOATS: [f64; 8] = [-1.0, -0.0, 0.0, 0.5, 2.0, 2.25, 3.0, 9_007_199_254_740_992.0];
const LETTERS: [char; 8] = ['a', 'a', 'b', 'A', 'é', '%', '_', '\''];

struct Generator(Rng);

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn word(&mut self) -> String {
        let length = self.pick(&[0, 1, 1, 1, 2, 2, 4]);
        (0..length).map(|_| self.pick(&LETTERS)).collect()
    }

    /// A message, and its row in the order of the table's columns.
    fn message(&mut self, number: usize) -> (Message, Vec<Cell>) {
        let (priority, label) = (self.0.u32(..4), self.0.bool().then(|| self.word()));
        let mut message = Message::new(number.to_string()).priority(priority);
        message = label.iter().fold(message, |message, label| message.label(label));
        let mut row = vec![Cell::from(number as i64), priority.into(), label.into()];
        for name in ["i", "j", "large", "x", "s", "t", "flag", "raw"] {
            let (value, cell) = match name {
                "i" | "j" => both(self.pick(&INTEGERS)),
                "large" => both(self.pick(&LARGE)),
                "x" => both(self.pick(&FLOATS)),
                "s" | "t" => both(self.word()),
                "flag" => both(self.0.bool()),
                _ => both(self.bytes()),
            };
            let is_there = self.0.u8(..5) > 0;
            message = if is_there { message.property(name, value) } else { message };
            row.push(if is_there { cell } else { Cell::Null });
        }
        (message, row)
    }

    fn bytes(&mut self) -> Vec<u8> {
        (0..self.0.u8(..3)).map(|_| self.pick(&[0, 0xfe])).collect()
    }

    /// Parentheses are often left out, so that the two must agree on what binds tighter.
    fn grouped(&mut self, text: String) -> String {
        if self.0.bool() { format!("({text})") } else { text }
    }

    fn integer(&mut self, depth: u32) -> String {
        let text = match self.0.u8(..if depth == 0 { 2 } else { 6 }) {
            0 => return self.pick(&["i", "j", "sys.priority"]).to_owned(),
            1 => return self.pick(&INTEGERS).to_string(),
            2 => format!("- {}", self.integer(depth - 1)),
            3 => format!("{} {} {}", self.integer(depth - 1), self.pick(&["/", "%"]), self.pick(&[-2, 2, 3])),
            _ => format!(
                "{} {} {}",
                self.integer(depth - 1),
                self.pick(&["+", "-", "*"]),
                self.integer(depth - 1)
            ),
        };
        self.grouped(text)
    }

    fn number(&mut self, depth: u32) -> String {
        let text = match self.0.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => return "x".to_owned(),
            1 => return format!("{:?}", self.pick(&FLOATS)),
            // Else a float to its left could reach a `%` in it.
            2 => return format!("({})", self.integer(depth)),
            3 => format!("{} / {}", self.number(depth - 1), self.pick(&["2", "-4.0", "0.5", "1e1"])),
            _ => format!(
                "{} {} {}",
                self.number(depth - 1),
                self.pick(&["+", "-", "*"]),
                self.number(depth - 1)
            ),
        };
        self.grouped(text)
    }

    /// An operand of one of six kinds, each of which can be compared with its like.
    fn operand(&mut self, kind: u8) -> String {
        match (kind, self.0.bool()) {
            _ if self.0.u8(..30) == 0 => "NULL".to_owned(),
            (0, _) => self.integer(2),
            (1, _) => self.number(2),
            (_, true) => self.field(kind).to_owned(),
            (_, false) => self.literal(kind),
        }
    }

    fn field(&mut self, kind: u8) -> &'static str {
        match kind {
            0 | 1 => self.pick(&["i", "j", "x", "sys.priority"]),
            2 => self.pick(&["large", "x"]),
            3 => self.pick(&["s", "t", "\"t\"", "sys.label"]),
            4 => "flag",
            _ => "raw",
        }
    }

    fn literal(&mut self, kind: u8) -> String {
        match kind {
            0 => self.pick(&INTEGERS).to_string(),
            2 if self.0.bool() => self.pick(&LARGE).to_string(),
            1 | 2 => format!("{:?}", self.pick(&FLOATS)),
            3 => quoted(&self.word()),
            4 => self.pick(&["TRUE", "false"]).to_owned(),
            _ => format!("X'{}'", self.bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>()),
        }
    }

    fn like(&mut self) -> String {
        let (parts, escape): (&[&str], _) = match self.0.bool() {
            true => (&["%", "%", "_", "a", "b", "A", "é", "'"], ""),
            false => (&["%", "%", "_", "a", "!%", "!_", "!!"], " ESCAPE '!'"),
        };
        let pattern: String = (0..self.0.u8(..5)).map(|_| self.pick(parts)).collect();
        format!("LIKE {}{escape}", quoted(&pattern))
    }

    fn condition(&mut self, depth: u32) -> String {
        let (kind, not) = (self.pick(&[0, 0, 1, 1, 2, 3, 3, 4, 5]), self.pick(&["", "", "NOT "]));
        let text = match self.0.u8(..if depth == 0 { 9 } else { 18 }) {
            0..3 => {
                let comparison = self.pick(&["=", "<>", "!=", "<", "<=", ">", ">="]);
                format!("{} {comparison} {}", self.operand(kind), self.operand(kind))
            }
            3 => {
                let list: Vec<_> = (0..self.0.u8(1..4)).map(|_| self.operand(kind)).collect();
                format!("{} {not}IN ({})", self.operand(kind), list.join(", "))
            }
            4 | 5 => format!("{} {not}{}", self.field(3), self.like()),
            6 => format!("{} IS {not}NULL", self.operand(kind)),
            7 => self.pick(&["flag", "TRUE", "FALSE", "EXISTS(s)", "EXISTS(i)"]).to_owned(),
            8 => self.equality(),
            9 | 10 => format!("NOT {}", self.condition(depth - 1)),
            _ => {
                let joint = self.pick(&["AND", "OR", "and", "or"]);
                format!("{} {joint} {}", self.condition(depth - 1), self.condition(depth - 1))
            }
        };
        self.grouped(text)
    }

    fn equality(&mut self) -> String {
        let kind = self.0.u8(..6);
        let (field, literal) = (self.field(kind), self.literal(kind));
        if self.0.u8(..4) == 0 { format!("{literal} = {field}") } else { format!("{field} = {literal}") }
    }

    /// A third demand equalities, which a topic finds by its index.
    fn predicate(&mut self) -> String {
        if self.0.u8(..3) > 0 {
            return self.condition(3);
        }
        let mut parts: Vec<_> = (0..self.pick(&[1, 1, 2, 3])).map(|_| self.equality()).collect();
        parts.extend(self.0.bool().then(|| self.condition(1)));
        self.0.shuffle(&mut parts);
        parts.join(" AND ")
    }
}

fn both(value: impl Into<Value> + Into<Cell> + Clone) -> (Value, Cell) {
    (value.clone().into(), value.into())
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn taken_by_sqlite(sqlite: &Connection, predicate: &str) -> Vec<i64> {
    let predicate = predicate.replace("EXISTS(s)", "(s NOTNULL)").replace("EXISTS(i)", "(i NOTNULL)");
    let mut query = sqlite.prepare(&format!("SELECT number FROM sys WHERE {predicate} ORDER BY 1")).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn taken_by(subscription: &Queue) -> Vec<i64> {
    let messages = subscription.browse(Browse::new().max_messages(MESSAGES)).wait().unwrap().messages;
    let mut numbers: Vec<i64> =
        messages.iter().map(|message| str::from_utf8(message.body()).unwrap().parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

/// Counts how often a predicate was true and false of a message.
fn compare(seed: u64, counts: &mut [usize; 2]) {
    let mut generator = Generator(Rng::with_seed(seed));
    // The table's name makes `sys.label` a column, and columns without a type convert nothing.
    let sqlite = Connection::open_in_memory().unwrap();
    let schema = "CREATE TABLE sys (number, priority, label, i, j, large, x, s, t, flag, raw)";
    sqlite.execute_batch(&format!("PRAGMA case_sensitive_like = ON; {schema}")).unwrap();
    let store = simulation::open(&Options::new(), &SimulatedDisk::new(seed)).unwrap();
    let topic = store.create_topic("all", QueueOptions::new().unmatched(Unmatched::Discard)).wait().unwrap();

    // Where neither a predicate nor its negation takes a message, it is unknown.
    let predicates = (0..PREDICATES).map(|_| generator.predicate());
    let predicates: Vec<_> = predicates.flat_map(|text| [text.clone(), format!("NOT ({text})")]).collect();
    let subscribe = |(index, text): (usize, &String)| {
        let filter =
            Filter::sql(text).unwrap_or_else(|error| panic!("RESTANTE_SEED={seed}: {text}: {error}"));
        topic.subscribe(&index.to_string(), filter, QueueOptions::new())
    };
    let subscribing: Vec<_> = predicates.iter().enumerate().map(subscribe).collect();
    simulation::tick(&store).unwrap();
    let subscriptions: Vec<_> = subscribing.into_iter().map(|pending| pending.wait().unwrap()).collect();
    for number in 0..MESSAGES {
        let (message, row) = generator.message(number);
        sqlite
            .execute("INSERT INTO sys VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", params_from_iter(row))
            .unwrap();
        let sent = topic.send(message);
        simulation::tick(&store).unwrap();
        sent.wait().unwrap();
    }
    for (index, (predicate, subscription)) in predicates.iter().zip(&subscriptions).enumerate() {
        let (taken, failed) = (taken_by(subscription), taken_by(&subscription.dead_letters()));
        counts[index % 2] += taken.len();
        assert_eq!(
            (taken, failed),
            (taken_by_sqlite(&sqlite, predicate), vec![]),
            "RESTANTE_SEED={seed}: {predicate}"
        );
    }
}

#[test]
fn subscriptions_take_what_sqlite_selects() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds =
        number("RESTANTE_SEED").map_or(0..number("RESTANTE_SEEDS").unwrap_or(SEEDS), |seed| seed..seed + 1);
    let (all, mut counts) = (seeds.clone().count() * PREDICATES * MESSAGES, [0; 2]);
    seeds.for_each(|seed| compare(seed, &mut counts));
    let counts = [counts[0], counts[1], all - counts[0] - counts[1]];
    println!("true, false and unknown: {counts:?}");
    assert!(counts.iter().all(|count| *count > all / 10), "too one-sided: {counts:?}");
}
