//! A server under test, as a child process.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use restante_powercut::Running;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(Clone, Copy)]
pub enum Kind {
    Ours,
    Flushing,
    WithoutLog,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Ours, Kind::Flushing, Kind::WithoutLog];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Ours => "restante serve DIR",
            Kind::Flushing => "beanstalkd -b DIR -f0",
            Kind::WithoutLog => "beanstalkd, no log",
        }
    }
}

pub fn raise_descriptor_limit() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// Dropping it is a SIGKILL.
pub struct Process {
    child: Running,
    pub address: SocketAddr,
}

impl Process {
    /// Returns once it has answered a command.
    pub fn start(kind: Kind, program: &Path, folder: &Path, job_bytes: usize) -> Result<Process> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new(if let Kind::Ours = kind { program } else { Path::new("beanstalkd") });
        match kind {
            Kind::Ours => command.arg("serve").arg(folder).stderr(Stdio::null()),
            Kind::Flushing => command.arg("-b").arg(folder).arg("-f0"),
            Kind::WithoutLog => &mut command,
        };
        command.args(["-l", "127.0.0.1", "-p", &address.port().to_string(), "-z", &job_bytes.to_string()]);
        let mut process = Process { child: Running::start(&mut command)?, address };
        loop {
            if let Ok(mut stream) = TcpStream::connect(address) {
                stream.write_all(b"list-tube-used\r\n")?;
                return Ok(stream.read_exact(&mut [0; 15]).map(|()| process)?);
            }
            ensure!(process.child.status()?.is_none(), "{} has ended", kind.name());
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        crate::system::peak_mebibytes(self.child.id())
    }
}
