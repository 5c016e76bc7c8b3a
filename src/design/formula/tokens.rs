//! Splits a formula into names, numbers and signs, and points at a place in it.

use crate::base::limits::FORMULA_LENGTH;
use crate::{Error, Result};

/// How many characters a message shows on each side of the place.
const CONTEXT: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Name(String),
    Number(String),
    Sign(char),
    End,
}

/// An error that shows `text` with a caret under the byte `at`.
pub fn point_at(text: &str, at: usize, problem: &str) -> Error {
    let plain = |c: char| if c.is_control() { ' ' } else { c };
    let skipped = text[..at].chars().count().saturating_sub(CONTEXT);
    let before: String = text[..at].chars().skip(skipped).map(plain).collect();
    let after: String = text[at..].chars().take(CONTEXT).map(plain).collect();
    Error::input(format!("{problem}\n  {before}{after}\n  {}^", " ".repeat(before.chars().count())))
}

fn in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '.' || c == '_'
}

/// `name` as a formula must spell it: in backticks unless it is one word.
pub fn quoted(name: &str) -> String {
    let is_word = name.chars().all(in_name) && !name.starts_with(|c: char| c.is_ascii_digit());
    if is_word { name.to_owned() } else { format!("`{name}`") }
}

/// Each token with the byte at which it starts. The last is [`Token::End`].
pub(super) fn split(text: &str) -> Result<Vec<(Token, usize)>> {
    if text.len() > FORMULA_LENGTH {
        return Err(Error::input(format!("the formula is longer than the limit of {FORMULA_LENGTH} characters")));
    }
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let at = text.len() - rest.len();
        let (token, length) = match first {
            // Quotes serve as backticks, which a shell would run.
            '`' | '\'' | '"' => match rest[1..].find(first) {
                Some(0) | None => return Err(point_at(text, at, &format!("expected a name and a closing {first}"))),
                Some(length) => (Token::Name(rest[1..=length].to_owned()), length + 2),
            },
            _ if in_name(first) => {
                let word = &rest[..rest.find(|c| !in_name(c)).unwrap_or(rest.len())];
                let is_number = first.is_ascii_digit() && word.parse::<f64>().is_ok();
                (if is_number { Token::Number(word.into()) } else { Token::Name(word.into()) }, word.len())
            }
            // Formulas are pasted from typeset papers.
            '−' | '–' => (Token::Sign('-'), first.len_utf8()),
            '∼' | '˜' => (Token::Sign('~'), first.len_utf8()),
            '∗' | '×' => (Token::Sign('*'), first.len_utf8()),
            _ => (Token::Sign(first), first.len_utf8()),
        };
        tokens.push((token, at));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.trim_end().len()));
    Ok(tokens)
}
