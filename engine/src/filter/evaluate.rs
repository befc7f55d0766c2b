//! What a filter makes of a message, in the three-valued logic of SQL. `None` is unknown.

use std::cmp::Ordering;
use std::time::SystemTime;

use super::{Expression, Field, Header, Operator, Wild};
use crate::model::message::{Metadata, Value};
use crate::model::properties::Lent;

/// Why a filter has no answer.
pub(crate) type Failure = &'static str;

const OVERFLOW: Failure = "overflow";
const DIVISION_BY_ZERO: Failure = "division by zero";
/// The least float above every integer.
pub(super) const INTEGERS_END: f64 = 9_223_372_036_854_775_808.0;

/// What a filter can see of a message.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) metadata: Option<&'a Metadata>,
    pub(crate) priority: u32,
    pub(crate) body: Option<&'a str>,
}

/// A value, borrowed.
#[derive(Clone, Copy)]
pub(super) enum Datum<'a> {
    Text(&'a str),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    Bytes(&'a [u8]),
    Time(SystemTime),
}

impl<'a> Datum<'a> {
    pub(super) fn of(value: &'a Value) -> Datum<'a> {
        match value {
            Value::Text(text) => Datum::Text(text),
            Value::Integer(integer) => Datum::Integer(*integer),
            Value::Float(float) => Datum::Float(*float),
            Value::Boolean(boolean) => Datum::Boolean(*boolean),
            Value::Bytes(bytes) => Datum::Bytes(bytes),
            Value::Time(time) => Datum::Time(*time),
        }
    }

    fn float(self) -> Option<f64> {
        match self {
            Datum::Integer(integer) => Some(integer as f64),
            Datum::Float(float) => Some(float).filter(|float| !float.is_nan()),
            _ => None,
        }
    }
}

impl<'a> Facts<'a> {
    pub(super) fn get(&self, field: &Field) -> Option<Datum<'a>> {
        let text = match field {
            Field::Header(Header::Priority) => return Some(Datum::Integer(self.priority.into())),
            Field::Header(Header::Body) => return self.body.map(Datum::Text),
            Field::Property(name) => {
                return Some(match self.metadata?.properties.lend(name)? {
                    Lent::Whole(value) => Datum::of(value),
                    Lent::Text(text) => Datum::Text(text),
                });
            }
            Field::Header(Header::Label) => &self.metadata?.label,
            Field::Header(Header::MessageId) => &self.metadata?.message_id,
            Field::Header(Header::CorrelationId) => &self.metadata?.correlation_id,
            Field::Header(Header::ReplyTo) => &self.metadata?.reply_to,
            Field::Header(Header::ContentType) => &self.metadata?.content_type,
            Field::Header(Header::SessionId) => &self.metadata?.session_id,
        };
        text.as_deref().map(Datum::Text)
    }
}

pub(super) fn truth(expression: &Expression, facts: &Facts<'_>) -> Result<Option<bool>, Failure> {
    Ok(if let Some(Datum::Boolean(boolean)) = value(expression, facts)? { Some(boolean) } else { None })
}

/// The same as [`value`]. Most are literals and fields, for which a call would cost more than they do.
#[inline(always)]
fn operand<'a>(expression: &'a Expression, facts: &Facts<'a>) -> Result<Option<Datum<'a>>, Failure> {
    match expression {
        Expression::Literal(literal) => Ok(literal.as_ref().map(Datum::of)),
        Expression::Field(field) => Ok(facts.get(field)),
        _ => value(expression, facts),
    }
}

fn value<'a>(expression: &'a Expression, facts: &Facts<'a>) -> Result<Option<Datum<'a>>, Failure> {
    let truth = match expression {
        Expression::Literal(_) | Expression::Field(_) => return operand(expression, facts),
        Expression::Negative(part) => {
            return calculate(Some(Datum::Integer(0)), Operator::Subtract, value(part, facts)?);
        }
        Expression::Arithmetic(first, rest) => {
            let step = |left, (operator, right): &'a (Operator, Expression)| {
                calculate(left, *operator, value(right, facts)?)
            };
            return rest.iter().try_fold(value(first, facts)?, step);
        }
        Expression::Comparison(sides, comparison) => {
            let order = compare(operand(&sides[0], facts)?, operand(&sides[1], facts)?);
            order.map(|order| comparison.0[(order as isize + 1) as usize])
        }
        Expression::In(sought, list) => {
            let sought = value(sought, facts)?;
            until(
                true,
                list.iter().map(|item| Ok(compare(sought, operand(item, facts)?).map(Ordering::is_eq))),
            )?
        }
        Expression::Like(text, pattern) => match value(text, facts)? {
            Some(Datum::Text(text)) => Some(is_like(text, pattern)),
            _ => None,
        },
        Expression::IsNull(part) => Some(value(part, facts)?.is_none()),
        Expression::Not(part) => self::truth(part, facts)?.map(|truth| !truth),
        Expression::All(parts) => until(false, parts.iter().map(|part| self::truth(part, facts)))?,
        Expression::Any(parts) => until(true, parts.iter().map(|part| self::truth(part, facts)))?,
    };
    Ok(truth.map(Datum::Boolean))
}

/// Goes from left to right as far as the first that is `decisive`, so an earlier test can guard a division.
fn until(
    decisive: bool,
    truths: impl Iterator<Item = Result<Option<bool>, Failure>>,
) -> Result<Option<bool>, Failure> {
    let mut outcome = Some(!decisive);
    for truth in truths {
        match truth? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}

fn compare(left: Option<Datum<'_>>, right: Option<Datum<'_>>) -> Option<Ordering> {
    match (left?, right?) {
        (Datum::Text(left), Datum::Text(right)) => Some(left.cmp(right)),
        (Datum::Integer(left), Datum::Integer(right)) => Some(left.cmp(&right)),
        (Datum::Float(left), Datum::Float(right)) => left.partial_cmp(&right),
        (Datum::Integer(left), Datum::Float(right)) => compare_exactly(left, right),
        (Datum::Float(left), Datum::Integer(right)) => compare_exactly(right, left).map(Ordering::reverse),
        (Datum::Boolean(left), Datum::Boolean(right)) => Some(left.cmp(&right)),
        (Datum::Bytes(left), Datum::Bytes(right)) => Some(left.cmp(right)),
        (Datum::Time(left), Datum::Time(right)) => Some(left.cmp(&right)),
        _ => None,
    }
}

/// Above 2^53 an integer may round to a float that it does not equal.
fn compare_exactly(integer: i64, float: f64) -> Option<Ordering> {
    let rounded = (integer as f64).partial_cmp(&float)?;
    Some(
        rounded
            .then_with(|| if float >= INTEGERS_END { Ordering::Less } else { integer.cmp(&(float as i64)) }),
    )
}

fn calculate(
    left: Option<Datum<'_>>,
    operator: Operator,
    right: Option<Datum<'_>>,
) -> Result<Option<Datum<'static>>, Failure> {
    let Some((one, other)) = left.and_then(Datum::float).zip(right.and_then(Datum::float)) else {
        return Ok(None);
    };
    if other == 0.0 && matches!(operator, Operator::Divide | Operator::Remainder) {
        return Err(DIVISION_BY_ZERO);
    }
    let result = if let (Some(Datum::Integer(one)), Some(Datum::Integer(other))) = (left, right) {
        let integer = match operator {
            Operator::Add => one.checked_add(other),
            Operator::Subtract => one.checked_sub(other),
            Operator::Multiply => one.checked_mul(other),
            Operator::Divide => one.checked_div(other),
            Operator::Remainder => Some(one.wrapping_rem(other)),
        };
        integer.map(Datum::Integer)
    } else {
        let float = match operator {
            Operator::Add => one + other,
            Operator::Subtract => one - other,
            Operator::Multiply => one * other,
            Operator::Divide => one / other,
            Operator::Remainder => one % other,
        };
        float.is_finite().then_some(Datum::Float(float))
    };
    result.map(Some).ok_or(OVERFLOW)
}

/// Only the last `%` is ever tried again, so it takes no more steps than the two lengths multiplied.
fn is_like(text: &str, pattern: &[Wild]) -> bool {
    let (mut letters, mut wilds, mut retry) = (text.chars(), pattern, None);
    loop {
        let fits = match wilds.split_off_first() {
            Some(Wild::AnyText) if wilds.is_empty() => return true,
            Some(Wild::AnyText) => {
                retry = Some((letters.clone(), wilds));
                true
            }
            Some(Wild::AnyLetter) => letters.next().is_some(),
            Some(Wild::Letter(letter)) => letters.next() == Some(*letter),
            None if letters.next().is_none() => return true,
            None => false,
        };
        if !fits {
            let Some((from, rest)) = retry.as_mut().filter(|(from, _)| !from.as_str().is_empty()) else {
                return false;
            };
            from.next();
            (letters, wilds) = (from.clone(), *rest);
        }
    }
}
