//! Filters on messages, and the index that finds the matching ones among a topic's rules.

mod evaluate;
mod parse;
pub(crate) mod router;

use std::fmt::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use self::evaluate::{Facts, Failure};
use crate::model::error::{Error, Result};
use crate::model::limits::{self, FILTER_BYTES_MAX};
use crate::model::message::Value;

/// A condition on a message's header fields and properties, for a subscription or a trigger.
///
/// It has comparisons, arithmetic, `AND`, `OR`, `NOT`, `IN`, `LIKE` with `ESCAPE`, `IS NULL` and
/// `EXISTS`. A missing property is unknown, as is a comparison of unlike types, and only true matches.
///
/// ```
/// use restante::Filter;
///
/// let large = Filter::sql("sys.label = 'order' AND amount * 1.2 > 1000")?;
/// let local = Filter::equalities([("sys.label", "order"), ("region", "eu")])?;
/// assert_eq!(local.to_string(), r#"sys.label = 'order' AND "region" = 'eu'"#);
/// # Ok::<_, restante::Error>(())
/// ```
#[derive(Clone)]
pub struct Filter(Arc<(Box<str>, Expression)>);

/// A field of a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Field {
    Header(Header),
    Property(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Header {
    Label,
    MessageId,
    CorrelationId,
    ReplyTo,
    ContentType,
    SessionId,
    Priority,
    Body,
}

/// Chains of operators are lists, so only nesting makes it deep.
#[derive(Debug)]
enum Expression {
    Literal(Option<Value>),
    Field(Field),
    Negative(Box<Expression>),
    Arithmetic(Box<Expression>, Vec<(Operator, Expression)>),
    Comparison(Box<[Expression; 2]>, Comparison),
    In(Box<Expression>, Vec<Expression>),
    Like(Box<Expression>, Vec<Wild>),
    IsNull(Box<Expression>),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// Whether it holds where the left side is less, equal and greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Comparison([bool; 3]);

impl Comparison {
    const EQUAL: Comparison = Comparison([false, true, false]);
}

/// A part of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wild {
    Letter(char),
    AnyLetter,
    AnyText,
}

impl Filter {
    /// Reads a predicate of up to 4 KiB, nested up to 64 deep. A bad one gets [`Error::BadFilter`].
    pub fn sql(text: &str) -> Result<Filter> {
        limits::check("bytes in a filter", text.len(), FILTER_BYTES_MAX)?;
        Ok(Filter(Arc::new((text.into(), parse::predicate(text)?))))
    }

    /// Matches messages whose fields all have these values. A name that begins with `sys.` is that
    /// of a header field, and any other that of a property.
    pub fn equalities<N: AsRef<str>, V: Into<Value>>(
        fields: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Filter> {
        let equality = |(name, value): (N, V)| {
            let name = name.as_ref();
            let is_header = name.strip_prefix("sys.").is_some_and(|header| parse::header(header).is_some());
            if !is_header && name.starts_with("sys.") {
                return Err(Error::Invalid { problem: parse::UNKNOWN_HEADER });
            }
            Ok(format!(
                "{} = {}",
                if is_header { name.to_owned() } else { quoted(name, "\"") },
                literal(value.into())?
            ))
        };
        let equalities = fields.into_iter().map(equality).collect::<Result<Vec<_>>>()?;
        Filter::sql(&if equalities.is_empty() { "TRUE".to_owned() } else { equalities.join(" AND ") })
    }

    pub(crate) fn text(&self) -> &str {
        &self.0.0
    }

    fn expression(&self) -> &Expression {
        &self.0.1
    }

    pub(crate) fn matches(&self, facts: &Facts<'_>) -> Result<bool, Failure> {
        Ok(evaluate::truth(self.expression(), facts)? == Some(true))
    }

    /// Only a trigger has the body at hand.
    pub(crate) fn reads_the_body(&self) -> bool {
        self.expression().any(&|part| matches!(part, Expression::Field(Field::Header(Header::Body))))
    }
}

impl Expression {
    /// Whether it, or any part of it, is as `test` wants.
    fn any(&self, test: &impl Fn(&Expression) -> bool) -> bool {
        let any_of = |parts: &[Expression]| parts.iter().any(|part| part.any(test));
        test(self)
            || match self {
                Expression::Literal(_) | Expression::Field(_) => false,
                Expression::Negative(part)
                | Expression::Like(part, _)
                | Expression::IsNull(part)
                | Expression::Not(part) => part.any(test),
                Expression::Arithmetic(first, rest) => {
                    first.any(test) || rest.iter().any(|(_, part)| part.any(test))
                }
                Expression::Comparison(sides, _) => any_of(&**sides),
                Expression::In(first, rest) => first.any(test) || any_of(rest),
                Expression::All(parts) | Expression::Any(parts) => any_of(parts),
            }
    }
}

fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

fn literal(value: Value) -> Result<String> {
    const NO_LITERAL: Error =
        Error::Invalid { problem: "a filter takes only finite numbers, and times up to the year 9999" };
    Ok(match value {
        Value::Text(text) => quoted(&text, "'"),
        Value::Integer(integer) => integer.to_string(),
        Value::Float(float) => float.is_finite().then(|| format!("{float:?}")).ok_or(NO_LITERAL)?,
        Value::Boolean(boolean) => boolean.to_string().to_uppercase(),
        Value::Bytes(bytes) => {
            let mut text = "X'".to_owned();
            bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
            text + "'"
        }
        Value::Time(time) => {
            format!("TIMESTAMP '{}'", jiff::Timestamp::try_from(time).map_err(|_| NO_LITERAL)?)
        }
    })
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Filter> {
        Filter::sql(text)
    }
}

/// Filters with the same text are equal.
impl PartialEq for Filter {
    fn eq(&self, other: &Filter) -> bool {
        self.text() == other.text()
    }
}

/// Its text, as [`Filter::sql`] takes it.
impl fmt::Display for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.text())
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Filter").field(&self.text()).finish()
    }
}
