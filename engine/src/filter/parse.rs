//! The grammar of filters. From the loosest binding to the tightest: `OR`; `AND`; `NOT`; comparisons,
//! `IN`, `LIKE` and `IS NULL`; `+` and `-`; `*`, `/` and `%`; signs.

use winnow::ascii::{Caseless, digit0, digit1};
use winnow::combinator::{alt, eof, not, opt, preceded, repeat, separated, terminated};
use winnow::error::{ErrMode, ParserError};
use winnow::token::{none_of, one_of, take_while};
use winnow::{ModalResult, Parser};

use super::{Comparison, Expression, Field, Header, Operator, Wild};
use crate::model::error::Error;
use crate::model::limits::FILTER_DEPTH_MAX;
use crate::model::message::Value;

pub(super) const UNKNOWN_HEADER: &str = "the header fields are sys.label, sys.message_id, sys.correlation_id, \
    sys.reply_to, sys.content_type, sys.session_id, sys.priority and, in a trigger, sys.body";
const KEYWORDS: [&str; 8] = ["AND", "OR", "NOT", "IN", "LIKE", "ESCAPE", "IS", "EXISTS"];

/// What is wrong, and how many bytes are left at that place.
#[derive(Debug)]
struct Fault(&'static str, usize);

impl ParserError<&str> for Fault {
    type Inner = Fault;

    fn from_input(input: &&str) -> Fault {
        Fault("this makes no sense here", input.len())
    }

    fn into_inner(self) -> Result<Fault, Fault> {
        Ok(self)
    }
}

type Parsed<T> = ModalResult<T, Fault>;

fn fault<T>(at: &str, problem: &'static str) -> Parsed<T> {
    Err(ErrMode::Cut(Fault(problem, at.len())))
}

pub(super) fn predicate(text: &str) -> Result<Expression, Error> {
    let mut input = text;
    let mut whole = || {
        blanks(&mut input)?;
        let expression = condition(&mut input, 0, any)?;
        required(eof, "an operator or the end is expected").parse_next(&mut input).map(|_| expression)
    };
    whole().map_err(|error: ErrMode<Fault>| {
        let Fault(problem, left) = error.into_inner().unwrap_or(Fault("it ends too early", 0));
        Error::BadFilter { position: text[..text.len() - left].chars().count() + 1, problem }
    })
}

/// No other reading is tried if this fails.
fn required<'a, T>(
    mut parser: impl Parser<&'a str, T, ErrMode<Fault>>,
    problem: &'static str,
) -> impl Parser<&'a str, T, ErrMode<Fault>> {
    move |input: &mut &'a str| {
        opt(parser.by_ref()).parse_next(input)?.map_or_else(|| fault(input, problem), Ok)
    }
}

fn blanks(input: &mut &str) -> Parsed<()> {
    take_while(0.., |letter: char| letter.is_whitespace() || letter == '\u{feff}').void().parse_next(input)
}

fn is_of_a_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '$'
}

fn symbol<'a>(symbol: &'static str) -> impl Parser<&'a str, (), ErrMode<Fault>> {
    preceded(symbol, blanks)
}

fn keyword<'a>(word: &'static str) -> impl Parser<&'a str, (), ErrMode<Fault>> {
    preceded((Caseless(word), not(one_of(is_of_a_name))), blanks)
}

fn has<'a>(input: &mut &'a str, parser: impl Parser<&'a str, (), ErrMode<Fault>>) -> Parsed<bool> {
    opt(parser).parse_next(input).map(|found| found.is_some())
}

type Rule = fn(&mut &str, usize) -> Parsed<Expression>;

/// Something that can be true. A number or a text by itself is surely a slip.
fn condition(input: &mut &str, depth: usize, rule: Rule) -> Parsed<Expression> {
    let start = *input;
    as_condition(start, rule(input, depth)?)
}

fn as_condition(start: &str, expression: Expression) -> Parsed<Expression> {
    match expression {
        Expression::Literal(Some(Value::Boolean(boolean))) => Ok(Expression::Literal(Some(boolean.into()))),
        Expression::Literal(Some(_))
        | Expression::Negative(_)
        | Expression::Arithmetic(..)
        | Expression::Field(Field::Header(_)) => fault(start, "a condition is expected, and this is a value"),
        expression => Ok(expression),
    }
}

fn deeper(input: &str, depth: usize) -> Parsed<usize> {
    if depth < FILTER_DEPTH_MAX { Ok(depth + 1) } else { fault(input, "it is nested more than 64 deep") }
}

fn joined(
    input: &mut &str,
    depth: usize,
    word: &'static str,
    part: Rule,
    join: fn(Vec<Expression>) -> Expression,
) -> Parsed<Expression> {
    let (start, first) = (*input, part(input, depth)?);
    if !has(input, keyword(word))? {
        return Ok(first);
    }
    let mut parts = vec![as_condition(start, first)?, condition(input, depth, part)?];
    while has(input, keyword(word))? {
        parts.push(condition(input, depth, part)?);
    }
    Ok(join(parts))
}

fn any(input: &mut &str, depth: usize) -> Parsed<Expression> {
    joined(input, depth, "OR", all, Expression::Any)
}

fn all(input: &mut &str, depth: usize) -> Parsed<Expression> {
    joined(input, depth, "AND", negation, Expression::All)
}

fn negation(input: &mut &str, depth: usize) -> Parsed<Expression> {
    if has(input, keyword("NOT"))? {
        return Ok(Expression::Not(Box::new(condition(input, deeper(input, depth)?, negation)?)));
    }
    test(input, depth)
}

fn test(input: &mut &str, depth: usize) -> Parsed<Expression> {
    let left = sum(input, depth)?;
    if let Some(comparison) = opt(comparison).parse_next(input)? {
        return Ok(Expression::Comparison(Box::new([left, sum(input, depth)?]), comparison));
    }
    let is = has(input, keyword("IS"))?;
    let negated = has(input, keyword("NOT"))?;
    let test = if is {
        required(keyword("NULL"), "NULL is expected").parse_next(input)?;
        Expression::IsNull(Box::new(left))
    } else if has(input, keyword("IN"))? {
        let depth = deeper(input, depth)?;
        let list = separated(1.., |input: &mut &str| sum(input, depth), symbol(","));
        Expression::In(Box::new(left), in_brackets(input, list)?)
    } else if has(input, keyword("LIKE"))? {
        Expression::Like(Box::new(left), pattern(input)?)
    } else if negated {
        return fault(input, "IN or LIKE is expected");
    } else {
        left
    };
    Ok(if negated { Expression::Not(Box::new(test)) } else { test })
}

fn in_brackets<'a, T>(input: &mut &'a str, mut inner: impl Parser<&'a str, T, ErrMode<Fault>>) -> Parsed<T> {
    required(symbol("("), "an opening bracket is expected").parse_next(input)?;
    let inner = inner.parse_next(input)?;
    required(symbol(")"), "a closing bracket is expected").parse_next(input).map(|()| inner)
}

fn comparison(input: &mut &str) -> Parsed<Comparison> {
    let holds = alt((
        alt(("<>", "!=")).value([true, false, true]),
        "<=".value([true, true, false]),
        ">=".value([false, true, true]),
        "<".value([true, false, false]),
        ">".value([false, false, true]),
        alt(("==", "=")).value(Comparison::EQUAL.0),
    ));
    terminated(holds, blanks).map(Comparison).parse_next(input)
}

fn pattern(input: &mut &str) -> Parsed<Vec<Wild>> {
    let start = *input;
    let pattern = required(quoted('\'', '\''), "a pattern in single quotes is expected").parse_next(input)?;
    let mut escape = None;
    if has(input, keyword("ESCAPE"))? {
        let letter = quoted('\'', '\'').verify_map(|text: String| text.parse::<char>().ok());
        escape = Some(required(letter, "one character in single quotes is expected").parse_next(input)?);
    }
    let mut letters = pattern.chars();
    let wild = std::iter::from_fn(|| {
        Some(match letters.next()? {
            letter if Some(letter) == escape => letters.next().map(Wild::Letter),
            '%' => Some(Wild::AnyText),
            '_' => Some(Wild::AnyLetter),
            letter => Some(Wild::Letter(letter)),
        })
    });
    wild.collect::<Option<_>>().map_or_else(|| fault(start, "the pattern ends with its escape character"), Ok)
}

fn chain(
    input: &mut &str,
    depth: usize,
    operators: &[(char, Operator)],
    operand: Rule,
) -> Parsed<Expression> {
    let (first, mut rest) = (operand(input, depth)?, Vec::new());
    let known = |letter| operators.iter().find(|(known, _)| *known == letter).map(|(_, operator)| *operator);
    while let Some(operator) =
        opt(terminated(winnow::token::any.verify_map(known), blanks)).parse_next(input)?
    {
        rest.push((operator, operand(input, depth)?));
    }
    Ok(if rest.is_empty() { first } else { Expression::Arithmetic(Box::new(first), rest) })
}

fn sum(input: &mut &str, depth: usize) -> Parsed<Expression> {
    chain(input, depth, &[('+', Operator::Add), ('-', Operator::Subtract)], product)
}

fn product(input: &mut &str, depth: usize) -> Parsed<Expression> {
    chain(
        input,
        depth,
        &[('*', Operator::Multiply), ('/', Operator::Divide), ('%', Operator::Remainder)],
        operand,
    )
}

fn operand(input: &mut &str, depth: usize) -> Parsed<Expression> {
    if let Some(literal) = opt(literal).parse_next(input)? {
        Ok(Expression::Literal(literal))
    } else if has(input, symbol("-"))? {
        Ok(Expression::Negative(Box::new(operand(input, deeper(input, depth)?)?)))
    } else if has(input, symbol("+"))? {
        operand(input, deeper(input, depth)?)
    } else if input.starts_with('(') {
        let depth = deeper(input, depth)?;
        in_brackets(input, |input: &mut &str| any(input, depth))
    } else if has(input, keyword("EXISTS"))? {
        let field = in_brackets(input, required(field, "the name of a field is expected"))?;
        Ok(Expression::Not(Box::new(Expression::IsNull(Box::new(Expression::Field(field))))))
    } else {
        required(field, "a value or the name of a field is expected").map(Expression::Field).parse_next(input)
    }
}

fn literal(input: &mut &str) -> Parsed<Option<Value>> {
    let value = alt((
        number,
        quoted('\'', '\'').map(Value::Text),
        keyword("TRUE").value(Value::Boolean(true)),
        keyword("FALSE").value(Value::Boolean(false)),
        bytes,
        time,
    ));
    alt((value.map(Some), keyword("NULL").value(None))).parse_next(input)
}

/// The sign is a part of it, since the least integer has no positive twin.
fn number(input: &mut &str) -> Parsed<Value> {
    let start = *input;
    let digits = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    let text = (opt('-'), digits, opt(exponent)).take().parse_next(input)?;
    let value = if text.contains(['.', 'e', 'E']) {
        text.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float)
    } else {
        text.parse().ok().map(Value::Integer)
    };
    if input.starts_with(is_of_a_name) {
        return fault(start, "this is no number; a name that begins with a digit goes in double quotes");
    }
    blanks(input)?;
    value.map_or_else(|| fault(start, "the number is too large"), Ok)
}

fn bytes(input: &mut &str) -> Parsed<Value> {
    let start = *input;
    let digits = preceded(Caseless("x"), quoted('\'', '\'')).parse_next(input)?;
    let digit = |digit: Option<&u8>| char::from(*digit?).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8);
    let bytes: Option<Vec<u8>> = digits.as_bytes().chunks(2).map(byte).collect();
    bytes.map_or_else(|| fault(start, "bytes are pairs of hexadecimal digits"), |bytes| Ok(bytes.into()))
}

fn time(input: &mut &str) -> Parsed<Value> {
    let start = *input;
    let text = preceded(keyword("TIMESTAMP"), quoted('\'', '\'')).parse_next(input)?;
    match text.parse::<jiff::Timestamp>().ok().and_then(|time| time.try_into().ok()) {
        Some(time) => Ok(Value::Time(time)),
        None => fault(start, "a time is written as in TIMESTAMP '2030-01-31T12:00:00Z'"),
    }
}

/// The closing quote stands for itself where it is doubled.
fn quoted<'a>(open: char, close: char) -> impl Parser<&'a str, String, ErrMode<Fault>> {
    move |input: &mut &'a str| {
        let start = *input;
        let text = preceded(open, repeat(0.., alt((none_of(close), (close, close).value(close)))))
            .parse_next(input)?;
        if has(input, preceded(close, blanks))? {
            Ok(text)
        } else {
            fault(start, "this quote is never closed")
        }
    }
}

fn field(input: &mut &str) -> Parsed<Field> {
    let start = *input;
    let word = || terminated(take_while(1.., is_of_a_name), blanks);
    if has(input, Caseless("sys.").void())? {
        let header = opt(word().verify_map(header)).parse_next(input)?;
        return header.map_or_else(|| fault(start, UNKNOWN_HEADER), |header| Ok(Field::Header(header)));
    }
    let scoped = has(input, Caseless("user.").void())?;
    let is_free = |word: &str| scoped || !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word));
    let mut name = alt((quoted('"', '"'), quoted('[', ']'), word().verify(is_free).map(str::to_owned)));
    name.parse_next(input).map(Field::Property)
}

/// In any case, and with or without underscores, so that the spelling of Service Bus works too.
pub(super) fn header(name: &str) -> Option<Header> {
    Some(match &*name.to_ascii_lowercase().replace('_', "") {
        "label" | "subject" => Header::Label,
        "messageid" => Header::MessageId,
        "correlationid" => Header::CorrelationId,
        "replyto" => Header::ReplyTo,
        "contenttype" => Header::ContentType,
        "sessionid" => Header::SessionId,
        "priority" => Header::Priority,
        "body" => Header::Body,
        _ => return None,
    })
}
