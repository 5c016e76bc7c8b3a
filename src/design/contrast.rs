//! Contrasts: weighted sums of named coefficients, such as `(a + b)/2 - c`.

use nalgebra::DVector;

use super::formula::point_at;
use crate::base::limits::{FORMULA_DEPTH, FORMULA_LENGTH};
use crate::table::suggest;
use crate::{Error, Result};

/// What may follow a name or a number.
const SIGNS: [char; 6] = ['+', '-', '*', '/', ')', '='];

/// The weight of each of `names` in a contrast such as `age:groupHIGH - age:groupLOW` or `0.5*a + 0.5*b`.
///
/// Names may hold any signs, since the longest name that fits is taken. `a = b` means `a - b`.
pub fn parse_contrast(text: &str, names: &[impl AsRef<str>]) -> Result<Vec<f64>> {
    if text.len() > FORMULA_LENGTH {
        return Err(Error::input(format!("the contrast is longer than the limit of {FORMULA_LENGTH} characters")));
    }
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let mut parser = Parser { text, rest: text.trim_start(), names: &names };
    let mut sum = parser.sum(0)?;
    if parser.take('=') {
        sum -= parser.sum(0)?;
    }
    if !parser.rest.is_empty() {
        return Err(parser.error("expected `+` or `-` in the contrast; a weight is written `2 * name`"));
    }
    let (weights, constant) = sum.as_slice().split_at(names.len());
    let problem = if sum.iter().any(|weight| !weight.is_finite()) {
        "has a weight that is not finite"
    } else if constant[0] != 0.0 {
        "adds a constant; it can only be tested against 0"
    } else if weights.iter().all(|&weight| weight == 0.0) {
        "gives every column the weight 0"
    } else {
        return Ok(weights.to_vec());
    };
    Err(Error::input(format!("the contrast `{text}` {problem}")))
}

/// A weight for each name, and then a constant.
type Linear = DVector<f64>;

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    names: &'a [&'a str],
}

impl Parser<'_> {
    fn sum(&mut self, depth: usize) -> Result<Linear> {
        let mut sum = self.product(depth)?;
        while self.rest.starts_with(['+', '-']) {
            sum += self.product(depth)?;
        }
        Ok(sum)
    }

    fn product(&mut self, depth: usize) -> Result<Linear> {
        let mut product = self.signed(depth)?;
        loop {
            let divide = self.take('/');
            if !divide && !self.take('*') {
                return Ok(product);
            }
            let not_linear = self.error("a contrast can multiply or divide only by a number");
            let other = self.signed(depth)?;
            product = match (self.constant(&product), self.constant(&other)) {
                (_, Some(number)) if divide => product / number,
                (_, Some(number)) => product * number,
                (Some(number), None) if !divide => other * number,
                _ => return Err(not_linear),
            };
        }
    }

    fn signed(&mut self, depth: usize) -> Result<Linear> {
        let negative = !self.take('+') && self.take('-');
        self.atom(depth).map(|value| if negative { -value } else { value })
    }

    fn atom(&mut self, depth: usize) -> Result<Linear> {
        let mut value = Linear::zeros(self.names.len() + 1);
        if let Some((index, length)) = self.name() {
            value[index] = 1.0;
            self.advance(length);
        } else if depth < FORMULA_DEPTH && self.take('(') {
            value = self.sum(depth + 1)?;
            if !self.take(')') {
                return Err(self.error("expected `)` in the contrast"));
            }
        } else if let Ok((number, length)) = fast_float2::parse_partial::<f64, _>(self.rest)
            && number.is_finite()
        {
            value[self.names.len()] = number;
            self.advance(length);
        } else {
            let word = self.rest.split(['+', '-', '*', '/', '=']).next().unwrap_or_default().trim();
            let reversed = word.rsplit(':').collect::<Vec<_>>().join(":");
            let meant = if self.names.contains(&reversed.as_str()) { &reversed } else { word };
            return Err(self.error(&match word {
                "" => "expected the name of a column in the contrast".into(),
                _ => format!("the contrast names `{word}`, which is not a column; {}", suggest(meant, self.names)),
            }));
        }
        Ok(value)
    }

    /// The longest name that stands here whole, and the length of its spelling. Its own letter case wins a tie.
    fn name(&self) -> Option<(usize, usize)> {
        let fits = self.names.iter().enumerate().filter_map(|(index, name)| {
            let length = spelled_length(self.rest, name)?;
            let after = self.rest[length..].trim_start();
            (after.is_empty() || after.starts_with(SIGNS)).then_some((length, self.rest.starts_with(name), index))
        });
        fits.max().map(|(length, _, index)| (index, length))
    }

    fn constant(&self, value: &Linear) -> Option<f64> {
        let (weights, constant) = value.as_slice().split_at(self.names.len());
        weights.iter().all(|&weight| weight == 0.0).then_some(constant[0])
    }

    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start();
    }

    fn take(&mut self, sign: char) -> bool {
        let found = self.rest.starts_with(sign);
        self.advance(usize::from(found));
        found
    }

    fn error(&self, problem: &str) -> Error {
        point_at(self.text, self.text.len() - self.rest.len(), problem)
    }
}

/// The length of the start of `text` that spells `name`, whatever its spaces, backticks and letter case.
fn spelled_length(text: &str, name: &str) -> Option<usize> {
    let counts = |c: char| c != ' ' && c != '`';
    let mut typed = text.char_indices().filter(|&(_, c)| counts(c));
    let mut end = None;
    for wanted in name.chars().filter(|&c| counts(c)) {
        let (at, found) = typed.next().filter(|(_, found)| found.to_lowercase().eq(wanted.to_lowercase()))?;
        end = Some(at + found.len_utf8());
    }
    end.map(|end| end + usize::from(text[end..].starts_with('`')))
}
