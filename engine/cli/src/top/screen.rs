//! The view on a whole terminal, which is left as it was found.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use console::{Alignment, pad_str};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Order, View, Watch};

/// How soon a signal is noticed.
const POLL_MAX: Duration = Duration::from_millis(200);
/// The summary, the heading and the keys.
const FRAME_LINES: usize = 5;

struct Screen;

impl Screen {
    fn take() -> io::Result<Screen> {
        terminal::enable_raw_mode()?;
        let screen = Screen;
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)
            .map(|()| screen)
    }

    /// Gives the first row that it showed, which is no further on than fills the screen.
    fn draw(&self, watch: &Watch, order: Order, first: usize) -> io::Result<usize> {
        let (width, height) =
            terminal::size().map(|(width, height)| (usize::from(width), usize::from(height)))?;
        let (view, room) = (View::of(watch, order, width), height.saturating_sub(FRAME_LINES));
        let first = first.min(view.rows.len().saturating_sub(room));
        let shown = &view.rows[first..view.rows.len().min(first + room)];
        let keys = format!(
            "queues {}-{} of {}, by {}   s sort   ↑↓ scroll   q quit",
            first + shown.len().min(1),
            first + shown.len(),
            view.rows.len(),
            format!("{order:?}").to_lowercase()
        );
        let fit = |line: &str| pad_str(line, width, Alignment::Left, Some("")).into_owned();
        let body = shown.iter().map(|row| fit(row)).chain(std::iter::repeat(fit(""))).take(room);
        let lines =
            view.summary.iter().map(|line| fit(line)).chain([fit(&view.heading).reverse().to_string()]);
        let mut frame = Vec::new();
        for (row, line) in (0..).zip(lines.chain(body).chain([fit(&keys).dim().to_string()]).take(height)) {
            queue!(frame, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine), Print(line))?;
        }
        io::stdout().write_all(&frame).and_then(|()| io::stdout().flush()).map(|()| first)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // A terminal that has gone needs no mending.
        let _ =
            execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

pub fn show(mut watch: Watch, mut order: Order) -> Result<()> {
    let is_ended = Arc::new(AtomicBool::new(false));
    // SIGHUP, or a second of these, ends it at once: a poll of a terminal that has gone never returns.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&is_ended))?;
        signal_hook::flag::register(signal, Arc::clone(&is_ended))?;
    }
    let screen = Screen::take()?;
    let mut first = screen.draw(&watch, order, 0)?;
    while !is_ended.load(Ordering::Relaxed) {
        if watch.time_to_next_look().is_zero() {
            watch.look()?;
        } else if !event::poll(watch.time_to_next_look().min(POLL_MAX))? {
            continue;
        } else if let Event::Key(key) = event::read()? {
            let page = usize::from(terminal::size()?.1).saturating_sub(FRAME_LINES);
            match key.code {
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Char('s') => (order, first) = (order.next(), 0),
                KeyCode::Down | KeyCode::Char('j') => first += 1,
                KeyCode::Up | KeyCode::Char('k') => first = first.saturating_sub(1),
                KeyCode::PageDown | KeyCode::Char(' ') => first += page,
                KeyCode::PageUp => first = first.saturating_sub(page),
                _ => {}
            }
        }
        first = screen.draw(&watch, order, first)?;
    }
    Ok(())
}
