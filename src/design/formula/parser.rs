//! The grammar of formulas, by recursive descent. From loose to tight the signs are `+ -`, `*`, `:` and `^`.

use std::ops::RangeInclusive;

use super::terms::{Model, TermSet, Transform, Variable};
use super::tokens::{self, Token, point_at, quoted};
use super::{RandomPart, Response, Source};
use crate::base::limits::{FIXED_COLUMNS, FORMULA_DEPTH, POWER};
use crate::{Error, Result};

const BACKTICKS: &str = "a name with spaces or signs goes in backticks";

pub(super) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token, usize)>,
    next: usize,
    depth: usize,
    /// The variables of the model being read, in order of first mention.
    variables: Vec<Variable>,
    random: Vec<RandomPart>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        Ok(Self { text, tokens: tokens::split(text)?, next: 0, depth: 0, variables: Vec::new(), random: Vec::new() })
    }

    /// The responses and the `~`.
    pub fn left_side(&mut self) -> Result<Vec<Response>> {
        if !self.tokens.iter().any(|(token, _)| *token == Token::Sign('~')) {
            return Err(self.error("a formula needs a response and `~`, as in \"putamen ~ age + (1 | subject)\""));
        }
        let responses = if self.take_call(&["cbind"]) {
            let responses = self.responses()?;
            self.expect(')')?;
            responses
        } else {
            vec![self.response()?]
        };
        if !self.take('~') {
            return Err(self.error(&format!("expected `~`; several responses go in cbind(a, b), and {BACKTICKS}")));
        }
        Ok(responses)
    }

    /// A list of responses, and nothing after it.
    pub fn only_responses(&mut self) -> Result<Vec<Response>> {
        let responses = self.responses()?;
        match self.peek(0) {
            Token::End => Ok(responses),
            _ => Err(self.error(&format!("expected a comma; {BACKTICKS}"))),
        }
    }

    /// The fixed and random terms, up to the end.
    pub fn right_side(&mut self) -> Result<(Model, Vec<RandomPart>)> {
        let fixed = self.sum()?.into_model(&self.variables);
        if *self.peek(0) != Token::End {
            return Err(self.unexpected());
        }
        if !fixed.intercept && fixed.terms.is_empty() {
            return Err(self.error("the formula has no fixed term; write `1` for an intercept alone"));
        }
        Ok((fixed, std::mem::take(&mut self.random)))
    }

    fn responses(&mut self) -> Result<Vec<Response>> {
        self.distinct_list(Self::response)
    }

    fn response(&mut self) -> Result<Response> {
        let log = self.take_call(&["log"]);
        let source = if self.take_call(&["volume"]) {
            Source::Volume(self.column_arguments()?)
        } else if self.take_call(&["area"]) {
            Source::Area(self.column_arguments()?)
        } else {
            Source::Column(self.column("a response is a column, volume(...), area(...), log(...) or cbind(...)")?)
        };
        if log {
            self.expect(')')?;
        }
        Ok(Response { source, log })
    }

    fn column_arguments(&mut self) -> Result<Vec<String>> {
        let columns = self.distinct_list(|parser| parser.column("volume() and area() take columns of meshes"))?;
        self.expect(')')?;
        Ok(columns)
    }

    fn distinct_list<T: PartialEq>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(',') {
            let start = self.next;
            let item = item(self)?;
            if items.contains(&item) {
                return Err(self.error_at(start, "this is listed twice; remove one"));
            }
            items.push(item);
        }
        Ok(items)
    }

    fn sum(&mut self) -> Result<TermSet> {
        let mut sum = TermSet::default();
        let mut subtract = !self.take('+') && self.take('-');
        loop {
            let start = self.next;
            if self.at_random_part() && self.depth == 0 && !subtract {
                self.random_part()?;
            } else if subtract {
                let removed = self.product()?;
                if !removed.terms.is_empty() && !removed.terms.iter().any(|term| sum.terms.contains(term)) {
                    let problem = format!("`-` removes a term, but this one is not among those before it; {BACKTICKS}");
                    return Err(self.error_at(start, &problem));
                }
                sum = sum.minus(&removed);
            } else {
                let added = self.product()?;
                sum = self.bounded(sum.plus(added))?;
            }
            subtract = self.take('-');
            if !subtract && !self.take('+') {
                return Ok(sum);
            }
        }
    }

    fn product(&mut self) -> Result<TermSet> {
        let mut left = self.interaction()?;
        while self.take('*') {
            let right = self.interaction()?;
            let both = self.interact(&left, &right)?;
            left = self.bounded(left.plus(right).plus(both))?;
        }
        Ok(left)
    }

    fn interaction(&mut self) -> Result<TermSet> {
        let mut left = self.power()?;
        while self.take(':') {
            let right = self.power()?;
            left = self.interact(&left, &right)?;
        }
        Ok(left)
    }

    fn power(&mut self) -> Result<TermSet> {
        let base = self.atom()?;
        let sign = self.next;
        if !self.take('^') {
            return Ok(base);
        }
        let power = self.whole_number(1..=POWER)?;
        // R reads `age^2` as `age`, which nobody means.
        if let [term] = &base.terms[..] {
            let name = self.variables[term[0]].name();
            return Err(self.error_at(sign, &format!("`^` crosses terms; for a power write I({name}^{power})")));
        }
        (1..power).try_fold(base.clone(), |crossed, _| self.interact(&base, &crossed))
    }

    fn interact(&self, left: &TermSet, right: &TermSet) -> Result<TermSet> {
        if left.terms.is_empty() || right.terms.is_empty() {
            return Err(self.error_at(self.next - 1, "an interaction needs a variable on each side"));
        }
        self.bounded(left.interact(right))
    }

    fn bounded(&self, set: TermSet) -> Result<TermSet> {
        if set.terms.len().max(self.variables.len()) > FIXED_COLUMNS {
            return Err(self.error(&format!("the formula has more than the limit of {FIXED_COLUMNS} terms")));
        }
        Ok(set)
    }

    fn atom(&mut self) -> Result<TermSet> {
        if self.at_random_part() {
            return Err(self.error("a random part stands on its own, as in `age + (age | subject)`"));
        }
        if *self.peek(0) == Token::Sign('(') {
            if self.depth == FORMULA_DEPTH {
                return Err(self.error(&format!("parentheses nest deeper than the limit of {FORMULA_DEPTH}")));
            }
            let inner = self.nested()?;
            return if self.take(')') { Ok(inner) } else { Err(self.unexpected()) };
        }
        if let Token::Number(number) = self.peek(0) {
            let intercept = match number.as_str() {
                "0" => false,
                "1" => true,
                _ => return Err(self.error("the only numbers among terms are `1` (an intercept) and `0` (none)")),
            };
            self.next += 1;
            return Ok(TermSet { terms: Vec::new(), intercept: Some(intercept) });
        }
        let variable = self.variable()?;
        let position = self.variables.iter().position(|known| *known == variable).unwrap_or_else(|| {
            self.variables.push(variable);
            self.variables.len() - 1
        });
        Ok(TermSet { terms: vec![vec![position]], intercept: None })
    }

    /// An opening parenthesis and the sum after it.
    fn nested(&mut self) -> Result<TermSet> {
        self.next += 1;
        self.depth += 1;
        let inner = self.sum()?;
        self.depth -= 1;
        Ok(inner)
    }

    fn variable(&mut self) -> Result<Variable> {
        const FUNCTIONS: &str = "the functions are factor(x), log(x), I(x^2) and ns(x, df); \
                                 add anything else to the table as a column";
        if self.take_call(&["factor", "as.factor"]) {
            let column = self.column(FUNCTIONS)?;
            self.expect(')')?;
            return Ok(Variable { column, log: false, transform: Transform::Factor });
        }
        let is_power = self.take_call(&["I"]);
        let is_spline = !is_power && self.take_call(&["ns"]);
        let log = self.take_call(&["log"]);
        let column = self.column(FUNCTIONS)?;
        if log && !self.take(')') {
            return Err(self.error(&format!("expected `)`; {FUNCTIONS}")));
        }
        let transform = if is_power && self.take('^') {
            Transform::Power(self.whole_number(2..=POWER)? as u32)
        } else if is_spline && self.take(',') {
            let named = *self.peek(0) == Token::Name("df".into()) && *self.peek(1) == Token::Sign('=');
            self.next += if named { 2 } else { 0 };
            Transform::Spline { df: self.whole_number(1..=FIXED_COLUMNS)?, named }
        } else if is_power || is_spline {
            return Err(self.error(FUNCTIONS));
        } else {
            return Ok(Variable { column, log, transform: Transform::Plain });
        };
        self.expect(')')?;
        Ok(Variable { column, log, transform })
    }

    /// Whether a parenthesis opens here that holds a `|` of its own.
    fn at_random_part(&self) -> bool {
        let mut depth = 0;
        for (token, _) in &self.tokens[self.next..] {
            match token {
                Token::Sign('(') => depth += 1,
                Token::Sign(')') => depth -= 1,
                Token::Sign('|') if depth == 1 => return true,
                _ => {}
            }
            if depth <= 0 {
                break;
            }
        }
        false
    }

    fn random_part(&mut self) -> Result<()> {
        let start = self.next;
        let fixed_variables = std::mem::take(&mut self.variables);
        let model = self.nested()?.into_model(&self.variables);
        self.variables = fixed_variables;
        if !self.take('|') {
            return Err(self.unexpected());
        }
        if !model.intercept && model.terms.is_empty() {
            return Err(self.error_at(start, "this random part has no term; remove it, or write `1` before the `|`"));
        }
        let independent = self.take('|');
        let group_start = self.next;
        let group = self.group()?;
        let second_factor = |other: &str| {
            format!("there can be only one grouping factor; for `{other}` add the fixed term factor({})", quoted(other))
        };
        if matches!(self.peek(0), Token::Sign('/' | ':' | '+' | '*')) {
            return Err(self.error(&second_factor(&group)));
        }
        if let Some(first) = self.random.first().filter(|first| first.group.to_lowercase() != group.to_lowercase()) {
            // Of `(1 | site) + (age | subject)`, the part with slopes is the subjects'.
            let other = if first.model.terms.len() < model.terms.len() { &first.group } else { &group };
            return Err(self.error_at(group_start, &second_factor(other)));
        }
        self.expect(')')?;
        self.random.push(RandomPart { model, group, independent });
        Ok(())
    }

    /// A grouping column. `-` has no other meaning here, so FreeSurfer's `fsid-base` needs no backticks.
    fn group(&mut self) -> Result<String> {
        const GROUP: &str = "after `|` comes the column that names the subjects";
        if self.take_call(&["factor", "as.factor"]) {
            let group = self.column(GROUP)?;
            return self.expect(')').map(|()| group);
        }
        let mut group = self.column(GROUP)?;
        while self.take('-') {
            group = format!("{group}-{}", self.column(GROUP)?);
        }
        Ok(group)
    }

    /// A column's name. `hint` says what may stand here.
    fn column(&mut self, hint: &str) -> Result<String> {
        match (self.peek(0).clone(), self.peek(1)) {
            (Token::Name(name), Token::Sign('(')) => Err(self.error(&format!("`{name}()` cannot stand here; {hint}"))),
            (Token::Name(name), _) if name == "." => Err(self.error("`.` is not supported; name each column")),
            (Token::Name(name), _) => {
                self.next += 1;
                Ok(name)
            }
            _ => Err(self.error("expected the name of a column")),
        }
    }

    fn whole_number(&mut self, range: RangeInclusive<usize>) -> Result<usize> {
        if let Token::Number(number) = self.peek(0)
            && let Some(number) = number.parse().ok().filter(|number| range.contains(number))
        {
            self.next += 1;
            return Ok(number);
        }
        Err(self.error(&format!("expected a whole number from {} to {}", range.start(), range.end())))
    }

    fn peek(&self, ahead: usize) -> &Token {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn take(&mut self, sign: char) -> bool {
        let found = *self.peek(0) == Token::Sign(sign);
        self.next += usize::from(found);
        found
    }

    /// Takes one of the `functions` and its opening parenthesis.
    fn take_call(&mut self, functions: &[&str]) -> bool {
        let found = matches!(self.peek(0), Token::Name(name) if functions.contains(&name.as_str()))
            && *self.peek(1) == Token::Sign('(');
        self.next += if found { 2 } else { 0 };
        found
    }

    fn expect(&mut self, sign: char) -> Result<()> {
        if self.take(sign) { Ok(()) } else { Err(self.error(&format!("expected `{sign}`"))) }
    }

    /// The error for whatever follows a complete sum.
    fn unexpected(&self) -> Error {
        self.error(&match self.peek(0) {
            Token::End => "expected `)`".into(),
            Token::Sign(')') => "this `)` closes nothing".into(),
            Token::Sign('|') => "a random part goes in parentheses, as in `age + (1 | subject)`".into(),
            Token::Sign('/' | '%') => "nesting is not supported; write `a + a:b` for `a/b`".into(),
            _ => format!("expected `+`, `-`, `*` or `:`; {BACKTICKS}"),
        })
    }

    fn error(&self, problem: &str) -> Error {
        self.error_at(self.next, problem)
    }

    fn error_at(&self, token: usize, problem: &str) -> Error {
        point_at(self.text, self.tokens[token].1, problem)
    }
}
