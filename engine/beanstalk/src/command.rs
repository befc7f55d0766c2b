//! What a client's line asks for. It takes what beanstalkd takes, extra spaces before numbers included.

/// With its CRLF.
pub(crate) const LINE_BYTES_MAX: usize = 224;
const NAME_BYTES_MAX: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Put {
    pub(crate) priority: u32,
    pub(crate) delay_seconds: u32,
    pub(crate) ttr_seconds: u32,
    pub(crate) bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command<'a> {
    Put(Put),
    Use(&'a str),
    Watch(&'a str),
    Ignore(&'a str),
    Reserve { timeout_seconds: Option<u64> },
    ReserveJob(u64),
    Delete(u64),
    Release { id: u64, priority: u32, delay_seconds: u32 },
    Bury { id: u64, priority: u32 },
    Touch(u64),
    Kick(u64),
    KickJob(u64),
    Peek(u64),
    PeekReady,
    PeekDelayed,
    PeekBuried,
    Stats,
    StatsJob(u64),
    StatsTube(&'a str),
    ListTubes,
    ListTubeUsed,
    ListTubesWatched,
    PauseTube { name: &'a str, seconds: u32 },
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Unknown,
    BadFormat,
}

type Reader = for<'a> fn(&mut Arguments<'a>) -> Option<Command<'a>>;

/// What each command begins with. The commonest come first, and none comes after one that it begins with.
pub(crate) const COMMANDS: [(&str, Reader); 25] = [
    ("put ", |rest| {
        let (priority, delay_seconds, ttr_seconds) = (rest.number()?, rest.number()?, rest.number()?);
        Some(Command::Put(Put { priority, delay_seconds, ttr_seconds, bytes: rest.number()? }))
    }),
    ("delete ", |rest| rest.number().map(Command::Delete)),
    ("reserve-with-timeout ", |rest| Some(Command::Reserve { timeout_seconds: rest.lax_bound()? })),
    ("reserve-job ", |rest| rest.number().map(Command::ReserveJob)),
    ("reserve", |_| Some(Command::Reserve { timeout_seconds: None })),
    ("release ", |rest| {
        Some(Command::Release { id: rest.number()?, priority: rest.number()?, delay_seconds: rest.number()? })
    }),
    ("bury ", |rest| Some(Command::Bury { id: rest.number()?, priority: rest.number()? })),
    ("touch ", |rest| rest.number().map(Command::Touch)),
    ("use ", |rest| rest.name().map(Command::Use)),
    ("watch ", |rest| rest.name().map(Command::Watch)),
    ("ignore ", |rest| rest.name().map(Command::Ignore)),
    ("peek ", |rest| rest.number().map(Command::Peek)),
    ("peek-ready", |_| Some(Command::PeekReady)),
    ("peek-delayed", |_| Some(Command::PeekDelayed)),
    ("peek-buried", |_| Some(Command::PeekBuried)),
    ("kick ", |rest| Some(Command::Kick(rest.lax_bound()?.unwrap_or(u64::MAX)))),
    ("kick-job ", |rest| rest.number().map(Command::KickJob)),
    ("stats-job ", |rest| rest.number().map(Command::StatsJob)),
    ("stats-tube ", |rest| rest.name().map(Command::StatsTube)),
    ("stats", |_| Some(Command::Stats)),
    ("list-tubes-watched", |_| Some(Command::ListTubesWatched)),
    ("list-tube-used", |_| Some(Command::ListTubeUsed)),
    ("list-tubes", |_| Some(Command::ListTubes)),
    ("pause-tube", |rest| {
        Some(Command::PauseTube { name: rest.after_spaces().name()?, seconds: rest.number()? })
    }),
    ("quit", |rest| {
        rest.0 = b"";
        Some(Command::Quit)
    }),
];

/// Reads a line without its CRLF. Gives the command's place in [`COMMANDS`] too.
pub(crate) fn parse(line: &[u8]) -> Result<(usize, Command<'_>), Unreadable> {
    if line.len() + 2 > LINE_BYTES_MAX || line.contains(&0) {
        return Err(Unreadable::BadFormat);
    }
    let place = COMMANDS.iter().position(|(start, _)| line.starts_with(start.as_bytes()));
    let place = place.ok_or(Unreadable::Unknown)?;
    let (start, read) = COMMANDS[place];
    let mut rest = Arguments(&line[start.len()..]);
    let command = read(&mut rest).filter(|_| rest.0.is_empty());
    command.map(|command| (place, command)).ok_or(Unreadable::BadFormat)
}

pub(crate) fn is_tube_name(name: &str) -> bool {
    (1..=NAME_BYTES_MAX).contains(&name.len())
        && !name.starts_with('-')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-+/;.$_()".contains(&byte))
}

/// What is left of a line.
pub(crate) struct Arguments<'a>(&'a [u8]);

impl<'a> Arguments<'a> {
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> Option<&'a str> {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        str::from_utf8(taken).ok()
    }

    fn after_spaces(&mut self) -> &mut Self {
        self.take_while(|byte| *byte == b' ');
        self
    }

    fn number<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.after_spaces().take_while(u8::is_ascii_digit)?.parse().ok()
    }

    fn name(&mut self) -> Option<&'a str> {
        self.take_while(|byte| *byte != b' ').filter(|name| is_tube_name(name))
    }

    /// Clients send `-1` for no bound, and time-outs such as `1.5`, since beanstalkd lets both pass.
    fn lax_bound(&mut self) -> Option<Option<u64>> {
        let bound: i64 =
            self.after_spaces().take_while(|byte| matches!(byte, b'-' | b'0'..=b'9'))?.parse().ok()?;
        self.0 = b"";
        Some(bound.try_into().ok())
    }
}
