//! Parses a formula, and multiplies its terms out (Wilkinson and Rogers 1973).

use std::collections::HashSet;

use super::FormulaError;
use super::syntax::{Formula, GroupTerm, Kind, Step, Term, Terms, Variable};
use super::tokens::{Token, Tokens};

/// The deepest that brackets may nest.
pub const MOST_NESTING: usize = 32;
/// The most terms that a formula may expand to.
pub const MOST_TERMS: usize = 2_000;
/// The most pairs of terms that one product may form before its repeats are merged.
const MOST_PAIRS: usize = 50 * MOST_TERMS;

/// Part of the right side.
#[derive(Default)]
struct Sum {
    terms: Vec<Term>,
    /// What the last `0` or `1` says.
    has_intercept: Option<bool>,
    groups: Vec<GroupTerm>,
    offsets: Vec<Variable>,
}

impl Sum {
    fn of(terms: Vec<Term>) -> Self {
        Self { terms, ..Self::default() }
    }
}

fn union(left: &[usize], right: &[usize]) -> Term {
    let mut term = [left, right].concat();
    term.sort_unstable();
    term.dedup();
    term
}

fn distinct(terms: impl IntoIterator<Item = Term>) -> Vec<Term> {
    let mut seen = HashSet::new();
    terms.into_iter().filter(|term| seen.insert(term.clone())).collect()
}

fn ordered(mut terms: Vec<Term>, has_intercept: Option<bool>) -> Terms {
    terms.sort_by_key(Vec::len);
    Terms { terms, has_intercept: has_intercept.unwrap_or(true) }
}

pub(super) struct Parser<'a> {
    pub tokens: Tokens<'a>,
    pub columns: &'a [&'a str],
    /// What `.` stands for.
    others: Vec<&'a str>,
    variables: Vec<Variable>,
    depth: usize,
}

impl Formula {
    /// Parses `text`, which may use these columns.
    pub fn parse(text: &str, columns: &[impl AsRef<str>]) -> Result<Self, FormulaError> {
        Self::parse_with(text, &columns.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn parse_with(text: &str, columns: &[&str]) -> Result<Self, FormulaError> {
        let tokens = Tokens::new(text)?;
        let mut parser =
            Parser { tokens, columns, others: Vec::new(), variables: Vec::new(), depth: 0 };
        let (response, trials) = parser.response()?;
        let left: Vec<_> = trials.iter().chain([&response]).flat_map(Variable::columns).collect();
        parser
            .others
            .extend(columns.iter().filter(|name| !name.is_empty() && !left.contains(name)));
        parser.tokens.expect("~", "expected `~` after the response, as in `y ~ x`")?;
        let Sum { terms, has_intercept, groups, offsets } = parser.sum()?;
        if parser.tokens.peek(0) != Token::End {
            return Err(parser.tokens.here(match parser.tokens.peek(0) {
                Token::Symbol(")") => "this bracket closes nothing",
                Token::Symbol("|" | "||") => "a group term needs brackets, as in `(1 | g)`",
                Token::Symbol("~") => "a formula has only one `~`",
                _ => "expected an operator, such as `+`, before this",
            }));
        }
        let (variables, fixed) = (parser.variables, ordered(terms, has_intercept));
        Ok(Self { response, trials, variables, fixed, groups, offsets })
    }
}

impl Parser<'_> {
    pub(super) fn nested<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, FormulaError>,
    ) -> Result<T, FormulaError> {
        if self.depth == MOST_NESTING {
            return Err(self
                .tokens
                .here(format!("this nests deeper than the limit of {MOST_NESTING}")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub(super) fn close(&mut self) -> Result<(), FormulaError> {
        self.tokens.expect(")", "expected `)`")
    }

    fn too_many(&self, from: usize) -> FormulaError {
        self.tokens.since(
            from,
            format!(
                "this expands beyond the limit of {MOST_TERMS} terms; ask for fewer interactions"
            ),
        )
    }

    fn limited(&self, from: usize, sum: Sum) -> Result<Sum, FormulaError> {
        let grouped: usize = sum.groups.iter().map(|group| group.terms.terms.len().max(1)).sum();
        let count = sum.terms.len() + grouped + sum.offsets.len();
        if count > MOST_TERMS { Err(self.too_many(from)) } else { Ok(sum) }
    }

    /// The terms of what was parsed since `from`, which must hold nothing else.
    fn plain(&self, from: usize, sum: Sum) -> Result<Vec<Term>, FormulaError> {
        match sum {
            Sum { has_intercept: Some(_), .. } => Err("`0` and `1` go only with `+` and `-`"),
            _ if !sum.groups.is_empty() => Err("a group term can only be added to the formula"),
            _ if !sum.offsets.is_empty() => Err("an offset can only be added to the formula"),
            _ => Ok(sum.terms),
        }
        .map_err(|problem| self.tokens.since(from, problem))
    }

    fn sum(&mut self) -> Result<Sum, FormulaError> {
        let (from, mut sum) = (self.tokens.at, Sum::default());
        let mut sign = self.tokens.take(&["+", "-"]).or(Some("+"));
        while let Some(symbol) = sign {
            // Scripts that paste terms together write `x + -1`.
            let is_added = (symbol == "+") == self.tokens.take(&["-"]).is_none();
            let (start, mut part) = (self.tokens.at, self.product(&["*", "/"])?);
            let intercept = part.has_intercept.take().map(|is_one| is_one == is_added);
            sum.has_intercept = intercept.or(sum.has_intercept);
            if is_added {
                part.terms.retain(|term| !sum.terms.contains(term));
                sum.terms.append(&mut part.terms);
                part.groups.retain(|group| !sum.groups.contains(group));
                sum.groups.append(&mut part.groups);
                part.offsets.retain(|offset| !sum.offsets.contains(offset));
                sum.offsets.append(&mut part.offsets);
            } else {
                let removed = self.plain(start, part)?;
                sum.terms.retain(|term| !removed.contains(term));
            }
            sum = self.limited(from, sum)?;
            sign = self.tokens.take(&["+", "-"]);
        }
        Ok(sum)
    }

    /// A chain of `*` and `/`, or of `:`, which binds tighter.
    fn product(&mut self, operators: &[&str]) -> Result<Sum, FormulaError> {
        let operand = |parser: &mut Self| match operators {
            [":"] => parser.raised(),
            _ => parser.product(&[":"]),
        };
        let (from, mut sum) = (self.tokens.at, operand(self)?);
        while let Some(operator) = self.tokens.take(operators) {
            let right = operand(self)?;
            let (left, right) = (self.plain(from, sum)?, self.plain(from, right)?);
            let parts = match operator {
                ":" => self.cross(from, &left, &right)?,
                "*" => [&left[..], &right, &self.cross(from, &left, &right)?].concat(),
                _ => {
                    [&left[..], &self.cross(from, &[union(&left.concat(), &[])], &right)?].concat()
                }
            };
            sum = self.limited(from, Sum::of(distinct(parts)))?;
        }
        Ok(sum)
    }

    fn cross(&self, from: usize, left: &[Term], right: &[Term]) -> Result<Vec<Term>, FormulaError> {
        if left.len() * right.len() > MOST_PAIRS {
            return Err(self.too_many(from));
        }
        Ok(distinct(left.iter().flat_map(|left| right.iter().map(move |right| union(left, right)))))
    }

    fn raised(&mut self) -> Result<Sum, FormulaError> {
        let (from, base) = (self.tokens.at, self.primary()?);
        if self.tokens.take(&["^"]).is_none() {
            return Ok(base);
        }
        let order = match self.tokens.peek(0) {
            Token::Number(order) if order >= 1.0 && order.fract() == 0.0 => order as usize,
            _ => return Err(self.tokens.here("expected the order of the interactions, such as 2")),
        };
        self.tokens.at += 1;
        let base = self.plain(from, base)?;
        if base.len() == 1 {
            let advice =
                format!("`^` crosses terms; for a power, write `I({})`", self.tokens.label(from));
            return Err(self.tokens.since(from, advice));
        }
        let mut terms = base.clone();
        for _ in 1..order {
            let crossed = distinct([&terms[..], &self.cross(from, &terms, &base)?].concat());
            if crossed.len() == terms.len() {
                break;
            }
            terms = self.limited(from, Sum::of(crossed))?.terms;
        }
        Ok(Sum::of(terms))
    }

    fn primary(&mut self) -> Result<Sum, FormulaError> {
        if self.tokens.take_call(&["offset"]).is_some() {
            return Ok(Sum { offsets: vec![self.argument()?], ..Sum::default() });
        }
        match self.tokens.peek(0) {
            Token::Name(_) => {
                let variable = self.variable()?;
                Ok(Sum::of(vec![self.term(variable)]))
            }
            Token::Number(number) if number == 0.0 || number == 1.0 => {
                self.tokens.at += 1;
                Ok(Sum { has_intercept: Some(number == 1.0), ..Sum::default() })
            }
            Token::Number(_) => {
                Err(self.tokens.here("only 0 and 1 are terms; put arithmetic inside `I()`"))
            }
            Token::Symbol(".") if self.others.len() > MOST_TERMS => {
                Err(self.too_many(self.tokens.at))
            }
            Token::Symbol(".") => {
                self.tokens.at += 1;
                let terms = self.others.clone().into_iter().map(|name| {
                    let steps = vec![Step::Column(name.into())];
                    self.term(Variable { label: name.into(), kind: Kind::Column, steps })
                });
                Ok(Sum::of(distinct(terms)))
            }
            Token::Symbol("(") => {
                self.tokens.at += 1;
                let sum = self.nested(Self::bracketed)?;
                self.close()?;
                Ok(sum)
            }
            _ => Err(self.tokens.here("expected a term")),
        }
    }

    fn term(&mut self, variable: Variable) -> Term {
        let place = self.variables.iter().position(|known| *known == variable);
        vec![place.unwrap_or_else(|| {
            self.variables.push(variable);
            self.variables.len() - 1
        })]
    }

    fn bracketed(&mut self) -> Result<Sum, FormulaError> {
        let (from, mut sum) = (self.tokens.at, self.sum()?);
        let Some(bar) = self.tokens.take(&["|", "||"]) else { return Ok(sum) };
        let has_intercept = sum.has_intercept.take();
        let terms = ordered(self.plain(from, sum)?, has_intercept);
        if terms.terms.is_empty() && !terms.has_intercept {
            return Err(self.tokens.since(from, "this leaves nothing to vary by group"));
        }
        // The factors are no variables of the formula, so `a:b` keeps the order it is written in.
        let (start, outer) = (self.tokens.at, std::mem::take(&mut self.variables));
        let groupings = self.sum()?;
        let factors = std::mem::replace(&mut self.variables, outer);
        let is_column = |factor: &Variable| matches!(factor.kind, Kind::Column | Kind::Factor);
        if groupings.terms.is_empty() || !factors.iter().all(is_column) {
            return Err(self.tokens.since(start, "groups are columns, as in `g`, `a:b` or `a/b`"));
        }
        let groupings = self.plain(start, groupings)?;
        if groupings.len() * terms.terms.len() > MOST_TERMS {
            return Err(self.too_many(from));
        }
        let groups = groupings.into_iter().map(|term| GroupTerm {
            terms: terms.clone(),
            factors: term.iter().flat_map(|&at| factors[at].columns()).map(String::from).collect(),
            is_correlated: bar == "|",
        });
        Ok(Sum { groups: groups.collect(), ..Sum::default() })
    }
}
