//! A table of the configuration whose keys are flags, so that both take the same values and say the same of others.

use std::collections::BTreeMap;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, Command, FromArgMatches};
use toml::{Spanned, Value};

pub type Table = BTreeMap<Spanned<String>, Value>;

/// What is wrong, and at which byte of the file.
pub type Problem = (usize, String);

pub fn flag_of(key: &str) -> String {
    format!("--{}", key.replace('_', "-"))
}

/// `defaults` are flags that count unless the table has their key.
pub fn read<T: Args + FromArgMatches>(table: &Table, defaults: &[String]) -> Result<T, Problem> {
    let is_about = |argument: &str, key: &str| argument.split([' ', '=']).next() == Some(&flag_of(key));
    let unset = defaults.iter().filter(|flag| !table.keys().any(|key| is_about(flag, key.get_ref())));
    let mut arguments = Vec::from_iter(unset.cloned());
    let command = T::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    for (key, value) in table {
        let (flag, problem) = (flag_of(key.get_ref()), |text| (key.span().start, format!("`{key}` {text}")));
        let known = command.get_arguments().find(|known| known.get_long() == flag.strip_prefix("--"));
        match (known.map(|known| known.get_action().takes_values()), value) {
            (_, Value::Table(_)) => {
                return Err(problem(
                    "is no option; put a name with a dot in quotes, as in [queues.\"a.b\"]".to_owned(),
                ));
            }
            (None, _) => {
                let keys = command.get_arguments().filter_map(|known| known.get_long());
                let hint = crate::suggestion::closest(key.get_ref(), keys)
                    .map(|near| format!("; did you mean `{near}`?"));
                return Err(problem(format!("is no option{}", hint.unwrap_or_default())));
            }
            (Some(false), Value::Boolean(is_on)) => arguments.extend(is_on.then_some(flag)),
            (Some(false), _) => return Err(problem("takes true or false".to_owned())),
            (Some(true), Value::String(text)) => arguments.push(format!("{flag}={text}")),
            (Some(true), Value::Integer(number)) => arguments.push(format!("{flag}={number}")),
            (Some(true), _) => return Err(problem("takes a whole number, or text in quotes".to_owned())),
        }
    }
    let parsed = command.try_get_matches_from(arguments).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let told = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
        let name = |kind| told(kind).trim_start_matches('-').split(' ').next().unwrap_or_default().to_owned();
        let culprit = name(ContextKind::InvalidArg);
        let key = table.keys().find(|key| flag_of(key.get_ref()) == flag_of(&culprit));
        let problem = match (error.kind(), std::error::Error::source(&error)) {
            (_, Some(cause)) => format!("is wrong: {cause}"),
            (ErrorKind::MissingRequiredArgument, _) => {
                "is missing, and another key of this table needs it".to_owned()
            }
            (ErrorKind::ArgumentConflict, _) => format!("cannot go with `{}`", name(ContextKind::PriorArg)),
            _ if told(ContextKind::ValidValue).is_empty() => "cannot be empty".to_owned(),
            _ => format!("takes one of {}", told(ContextKind::ValidValue)),
        };
        let first = || table.keys().map(|key| key.span().start).min().unwrap_or(0);
        (key.map_or_else(first, |key| key.span().start), format!("`{culprit}` {problem}"))
    })
}
