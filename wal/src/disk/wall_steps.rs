//! Word from the kernel when the wall clock is set, so that nobody has to keep looking at it.

use std::fs::File;
use std::io::{self, Read};

use super::platform;

/// A timer that never expires, and whose reads are cancelled by each step of the wall clock.
#[derive(Debug)]
pub struct WallSteps(File);

impl WallSteps {
    /// Fails where the system cannot tell.
    pub fn new() -> io::Result<WallSteps> {
        platform::timer_until_step().map(WallSteps)
    }

    /// Waits for the next step. Gives `false` after [`WallSteps::end`].
    pub fn wait(&self) -> io::Result<bool> {
        match (&self.0).read_exact(&mut [0; 8]) {
            Err(error) if error.raw_os_error() == Some(libc::ECANCELED) => Ok(true),
            expired => expired.map(|()| false),
        }
    }

    /// Ends the present wait, or else the next.
    pub fn end(&self) -> io::Result<()> {
        platform::expire(&self.0)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn an_end_reaches_a_wait_that_began_before_it_or_after() {
        let steps = WallSteps::new().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| while steps.wait().unwrap() {});
            steps.end().unwrap();
        });
        steps.end().unwrap();
        assert!(!steps.wait().unwrap());
    }
}
