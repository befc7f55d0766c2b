//! A live view of a store: the looks at it, their text, and the terminal that shows it.

mod screen;
mod view;
mod watch;

pub use self::screen::show;
pub use self::view::{Order, View};
pub use self::watch::Watch;
