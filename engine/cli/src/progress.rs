//! Progress on standard error, if that is a terminal and the work turns out to be long.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const QUIET_TIME: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Counts messages. It draws only when it advances, so it keeps off a pager that holds up the output.
pub struct Counter {
    bar: ProgressBar,
    is_wanted: bool,
}

impl Counter {
    /// `done` says what happens to the messages, as in "sent".
    pub fn new(done: &'static str, total: Option<u64>) -> Counter {
        let template = match total {
            Some(_) => "{msg} {human_pos} of {human_len} messages {wide_bar} {eta} left",
            None => "{spinner} {msg} {human_pos} messages ({elapsed})",
        };
        // Results that scroll by are progress enough.
        let is_wanted = io::stderr().is_terminal() && !io::stdout().is_terminal();
        Counter { bar: hidden_bar(total, template).with_message(done), is_wanted }
    }

    pub fn advance(&self, messages: usize) {
        if self.is_wanted && self.bar.is_hidden() && self.bar.elapsed() >= QUIET_TIME {
            SCREEN.add(self.bar.clone());
        }
        self.bar.inc(messages as u64);
    }
}

/// Runs `work`, and shows what `status` says meanwhile.
pub fn during<T>(status: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let lasts = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            let bar = hidden_bar(None, "{spinner} {msg} ({elapsed})");
            if lasts(QUIET_TIME) {
                SCREEN.add(bar.clone());
                while lasts(TICK) {
                    bar.set_message(status());
                    bar.tick();
                }
            }
        });
        work()
    })
}

/// Takes the progress off the screen while `print` runs.
pub fn suspend<T>(print: impl FnOnce() -> T) -> T {
    SCREEN.suspend(print)
}

pub fn clear() {
    let _ = SCREEN.clear();
}

fn hidden_bar(total: Option<u64>, template: &str) -> ProgressBar {
    ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
        .with_style(ProgressStyle::with_template(template).expect("the templates are fixed"))
        .with_finish(ProgressFinish::AndClear)
}
