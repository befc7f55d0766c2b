//! The processes of a private RabbitMQ cluster on the loopback address: starting, asking and ending them.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use restante_powercut::Running;
use rustix::process::Signal;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::settings::{ERLANG_FLAGS, configuration};
use crate::system;

pub const NODES: usize = 3;

/// Not the wrapper on the `PATH`, which changes to the system instance's user and folders.
const SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";
const START_PATIENCE: Duration = Duration::from_secs(120);
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub fn name(node: usize) -> String {
    format!("rabbit{node}@localhost")
}

pub struct Nodes {
    folder: PathBuf,
    amqp_ports: [u16; NODES],
    distribution_ports: [u16; NODES],
    epmd_port: u16,
    servers: Vec<Running>,
    epmd: Option<Running>,
}

impl Nodes {
    pub async fn start(folder: &Path) -> Result<Nodes> {
        ensure!(Path::new(SERVER).exists(), "{SERVER} is missing: install the package rabbitmq-server");
        ensure!(folder.is_absolute(), "RabbitMQ's folder {} is not an absolute path", folder.display());
        write_cookie(folder).with_context(|| format!("preparing a new cluster in {}", folder.display()))?;
        let ports = free_ports(2 * NODES + 1)?;
        let mut nodes = Nodes {
            folder: folder.to_owned(),
            amqp_ports: std::array::from_fn(|node| ports[node]),
            distribution_ports: std::array::from_fn(|node| ports[NODES + node]),
            epmd_port: ports[2 * NODES],
            servers: Vec::new(),
            epmd: None,
        };
        // A node that finds no epmd starts one as a daemon, which would outlive the benchmark.
        let epmd = launch(nodes.command("epmd"), nodes.epmd_port, &folder.join("epmd.log")).await?;
        nodes.epmd = Some(epmd);
        // One after another, since nodes that start together may each found a cluster.
        for node in 0..NODES {
            let server = nodes.start_server(node).await?;
            nodes.servers.push(server);
        }
        Ok(nodes)
    }

    pub fn amqp_port(&self, node: usize) -> u16 {
        self.amqp_ports[node]
    }

    pub fn signal(&self, signal: Signal) {
        for server in &self.servers {
            // A node that has died shows when the queue's members are next counted.
            let _ = system::signal(server.id(), signal);
        }
    }

    /// Evaluates Erlang expressions on a node, retrying while they raise, and returns the printed value.
    pub async fn evaluate_until_it_holds(&self, node: usize, expressions: &str) -> Result<String> {
        let deadline = Instant::now() + ANSWER_PATIENCE;
        loop {
            match self.evaluate(node, expressions).await {
                Err(_) if Instant::now() < deadline => sleep(RETRY_INTERVAL).await,
                outcome => return outcome,
            }
        }
    }

    /// `erl_call` takes milliseconds, where `rabbitmqctl` boots a VM of its own.
    async fn evaluate(&self, node: usize, expressions: &str) -> Result<String> {
        let mut command = self.command("erl_call");
        let address = format!("127.0.0.1:{}", self.distribution_ports[node]);
        command.args(["-address", &address, "-R", "-timeout", "10", "-e"]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        writeln!(child.stdin.take().context("erl_call has no input")?, "{expressions}")?;
        let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await??;
        let printed = String::from_utf8_lossy(&output.stdout);
        match printed.trim().strip_prefix("{ok,").and_then(|rest| rest.strip_suffix('}')) {
            Some(value) => Ok(value.trim().to_owned()),
            None => bail!("{} answered: {printed}{}", name(node), String::from_utf8_lossy(&output.stderr)),
        }
    }

    async fn start_server(&self, node: usize) -> Result<Running> {
        let folder = self.folder.join(format!("node{node}"));
        fs::create_dir(&folder)?;
        let members: Vec<_> = (0..=node).map(|member| format!("'{}'", name(member))).collect();
        fs::write(folder.join("rabbitmq.config"), configuration(self.amqp_ports[node], &members.join(", ")))?;
        fs::write(folder.join("plugins"), "[].\n")?;
        let mut command = self.command(SERVER);
        command
            .env("RABBITMQ_NODENAME", name(node))
            .env("RABBITMQ_DIST_PORT", self.distribution_ports[node].to_string())
            .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.config"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins"))
            .env("RABBITMQ_MNESIA_BASE", folder.join("data"))
            .env("RABBITMQ_LOG_BASE", folder.join("log"))
            // Neither file exists. Naming them keeps the system instance's settings out.
            .env("RABBITMQ_CONF_ENV_FILE", folder.join("rabbitmq-env.conf"))
            .env("RABBITMQ_ADVANCED_CONFIG_FILE", folder.join("advanced.config"))
            // With this the script becomes the VM and does not fork it, so signals reach the VM.
            .env("RABBITMQ_ALLOW_INPUT", "true")
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", format!("-noinput +Bd {ERLANG_FLAGS}"));
        launch(command, self.amqp_ports[node], &folder.join("output.log")).await
    }

    fn command(&self, program: &str) -> Command {
        // The kernel ends the program, even a paused one, if the benchmark dies without dropping it.
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL", program])
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("LANG", "C.UTF-8")
            .env("HOME", &self.folder)
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd_port.to_string())
            // In the environment, so that it also holds for the short-lived VMs that a node starts.
            .env("ERL_AFLAGS", "-kernel inet_dist_use_interface {127,0,0,1}");
        command
    }
}

/// Starts a program and waits until it listens on `port`.
async fn launch(mut command: Command, port: u16, log: &Path) -> Result<Running> {
    let output = File::create(log)?;
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    let mut process = Running::start(&mut command).context("setpriv is part of util-linux")?;
    let deadline = Instant::now() + START_PATIENCE;
    while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
        if process.status()?.is_some() || Instant::now() > deadline {
            bail!("RabbitMQ did not start. {} says:\n{}", log.display(), fs::read_to_string(log)?);
        }
        sleep(RETRY_INTERVAL).await;
    }
    Ok(process)
}

fn write_cookie(home: &Path) -> Result<()> {
    fs::create_dir_all(home)?;
    // Erlang refuses a cookie that others can read.
    let mut file =
        File::options().write(true).create_new(true).mode(0o600).open(home.join(".erlang.cookie"))?;
    let cookie: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
    Ok(file.write_all(cookie.as_bytes())?)
}

fn free_ports(count: usize) -> Result<Vec<u16>> {
    // All are held until the last is chosen, so that they differ.
    let listeners = (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
    listeners.iter().map(|listener| Ok(listener.local_addr()?.port())).collect()
}
