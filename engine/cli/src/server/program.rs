//! The program of a trigger. A message reaches it through standard input and the environment, and never through a shell.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use restante::{MessageState, StoredMessage, Value};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::json::ShownValue;
use crate::{moment, units};

const PREFIX: &str = "RESTANTE_";

/// The process groups of the programs that are running.
static RUNNING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

fn running() -> MutexGuard<'static, Vec<Pid>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a server that ends at once. Its next start runs the programs again, and must not find these beside them.
pub fn kill_all() {
    let groups = running();
    for group in groups.iter() {
        // It may have just ended.
        let _ = kill_process_group(*group, Signal::KILL);
    }
    // So no more are started.
    std::mem::forget(groups);
}

#[derive(Clone)]
pub struct Program {
    trigger: String,
    path: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
    timeout: Duration,
}

impl Program {
    /// It is looked for now, or a slip in its name would fail every message in turn.
    pub fn new(trigger: &str, words: &[String], folder: &Path, timeout: Duration) -> Result<Program> {
        let (name, arguments) = words.split_first().context("`run` needs a program")?;
        let Ok(path) = which::which_in(name, std::env::var_os("PATH"), folder) else {
            bail!(
                "there is no program {name:?} that can be run; `run` lists the program, and then each argument by itself"
            );
        };
        Ok(Program {
            trigger: trigger.to_owned(),
            path,
            arguments: arguments.to_vec(),
            folder: folder.to_owned(),
            timeout,
        })
    }

    pub async fn run(&self, message: &StoredMessage) -> Result<()> {
        let mut command = Command::new(&self.path);
        // In a group of its own, so that a time-out ends its children too, and Ctrl-C lets it finish.
        command.args(&self.arguments).current_dir(&self.folder).stdin(Stdio::piped()).process_group(0);
        for (inherited, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        {
            command.env_remove(inherited);
        }
        // No variable can hold a NUL. The JSON has such a property all the same.
        for (name, value) in self.variables(message)?.into_iter().filter(|(_, value)| !value.contains('\0')) {
            command.env(format!("{PREFIX}{name}"), value);
        }
        let (mut child, group) = {
            let mut running = running();
            let child = command.spawn().with_context(|| format!("cannot run {}", self.path.display()))?;
            let group =
                child.id().and_then(|id| Pid::from_raw(id as i32)).context("the program has no id")?;
            running.push(group);
            (child, group)
        };
        let outcome = self.attend(&mut child, group, message).await;
        running().retain(|other| *other != group);
        outcome
    }

    async fn attend(&self, child: &mut Child, group: Pid, message: &StoredMessage) -> Result<()> {
        let mut input = child.stdin.take();
        let feed = async {
            if let Some(mut input) = input.take() {
                // The program need not read its input.
                let _ = input.write_all(message.body()).await;
            }
            std::future::pending().await
        };
        let status = tokio::select! {
            status = child.wait() => status?,
            () = feed => unreachable!("it never ends"),
            () = tokio::time::sleep(self.timeout) => {
                kill_process_group(group, Signal::KILL)?;
                child.wait().await?;
                bail!("its program was killed, since it had run for {}", units::show_duration(self.timeout));
            }
        };
        ensure!(status.success(), "its program ended with {status}");
        Ok(())
    }

    fn variables(&self, message: &StoredMessage) -> Result<Vec<(String, String)>> {
        let all = BTreeMap::from_iter(message.properties().map(|(name, value)| (name, ShownValue(value))));
        let delivery_count =
            (message.state() == MessageState::Locked).then(|| u64::from(message.failed_deliveries()) + 1);
        let fields = [
            ("TRIGGER", Some(self.trigger.clone())),
            ("QUEUE", Some(message.queue().to_owned())),
            ("ID", Some(message.id().to_string())),
            ("PRIORITY", Some(message.priority().to_string())),
            ("SENT_AT", Some(moment::timestamp(message.sent_at()).to_string())),
            ("DELIVERY_COUNT", delivery_count.map(|count| count.to_string())),
            ("LABEL", message.label().map(str::to_owned)),
            ("MESSAGE_ID", message.message_id().map(str::to_owned)),
            ("CORRELATION_ID", message.correlation_id().map(str::to_owned)),
            ("REPLY_TO", message.reply_to().map(str::to_owned)),
            ("CONTENT_TYPE", message.content_type().map(str::to_owned)),
            ("SESSION_ID", message.session_id().map(str::to_owned)),
            ("DEAD_LETTER_REASON", message.dead_lettered().map(|why| why.reason.to_string())),
            ("PROPERTIES", Some(serde_json::to_string(&all)?)),
        ];
        let mut variables =
            Vec::from_iter(fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        let suits_a_shell =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        for (name, value) in message.properties().filter(|(name, _)| suits_a_shell(name)) {
            let text = if let Value::Text(text) = value {
                text.clone()
            } else {
                serde_json::to_string(&ShownValue(value))?
            };
            variables.push((format!("PROPERTY_{name}"), text));
        }
        Ok(variables)
    }
}
