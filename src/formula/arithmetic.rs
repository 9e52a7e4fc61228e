//! Parses the response and the variables: columns, and arithmetic on them inside functions.

use super::FormulaError;
use super::error::suggestion;
use super::parse::Parser;
use super::syntax::{FUNCTIONS, Kind, Step, Variable};
use super::tokens::Token;

const FACTORS: [&str; 3] = ["factor", "as.factor", "C"];
/// Operators, from those that bind least.
const LEVELS: [[&str; 2]; 2] = [["+", "-"], ["*", "/"]];

impl Parser<'_> {
    /// The left side, and a binomial's trials.
    pub(super) fn response(&mut self) -> Result<(Variable, Option<Variable>), FormulaError> {
        if self.tokens.take_call(&["cbind"]).is_some() {
            let successes = self.quantity()?;
            self.tokens.expect(",", "expected a comma: write `cbind(successes, failures)`")?;
            let failures = self.argument()?;
            // With `n - successes`, new rows need only `n`.
            let less = [&successes.steps[..], &[Step::Operator("-")]].concat();
            let (steps, label) = match failures.steps.strip_suffix(&less[..]) {
                Some(total) => {
                    let label = failures.label.strip_suffix(&format!("-{}", successes.label));
                    (total.to_vec(), label.map(String::from))
                }
                None => {
                    ([&successes.steps[..], &failures.steps, &[Step::Operator("+")]].concat(), None)
                }
            };
            let label = label.unwrap_or_else(|| format!("{}+{}", successes.label, failures.label));
            return Ok((successes, Some(Variable { label, kind: Kind::Number, steps })));
        }
        if self.tokens.peek(0) == Token::Symbol("~") {
            return Err(self.tokens.here("the response is missing: write it before `~`"));
        }
        let mut response = self.quantity()?;
        if matches!(response.steps[..], [Step::Column(_)]) {
            response.kind = Kind::Column;
        }
        if self.tokens.take(&["|"]).is_none() {
            return Ok((response, None));
        }
        self.tokens
            .take_call(&["trials"])
            .ok_or_else(|| self.tokens.here("expected `trials(n)`"))?;
        Ok((response, Some(self.argument()?)))
    }

    /// A column or a function call among the terms.
    pub(super) fn variable(&mut self) -> Result<Variable, FormulaError> {
        let (from, mut steps) = (self.tokens.at, Vec::new());
        let kind = if self.tokens.take_call(&FACTORS).is_some() {
            steps.push(self.column()?);
            self.tokens.expect(")", "expected `)`: a factor is made of one column")?;
            Kind::Factor
        } else if self.tokens.take_call(&["scale"]).is_some() {
            steps = self.argument()?.steps;
            Kind::Scaled
        } else {
            self.operand(&mut steps)?;
            if steps.len() == 1 { Kind::Column } else { Kind::Number }
        };
        Ok(Variable { label: self.tokens.label(from), kind, steps })
    }

    /// Arithmetic, and the bracket that ends it.
    pub(super) fn argument(&mut self) -> Result<Variable, FormulaError> {
        let quantity = self.quantity()?;
        self.close()?;
        Ok(quantity)
    }

    fn quantity(&mut self) -> Result<Variable, FormulaError> {
        let (from, mut steps) = (self.tokens.at, Vec::new());
        self.operations(0, &mut steps)?;
        Ok(Variable { label: self.tokens.label(from), kind: Kind::Number, steps })
    }

    fn operations(&mut self, level: usize, steps: &mut Vec<Step>) -> Result<(), FormulaError> {
        let Some(operators) = LEVELS.get(level) else { return self.power(steps) };
        self.operations(level + 1, steps)?;
        while let Some(operator) = self.tokens.take(operators) {
            self.operations(level + 1, steps)?;
            steps.push(Step::Operator(operator));
        }
        Ok(())
    }

    fn power(&mut self, steps: &mut Vec<Step>) -> Result<(), FormulaError> {
        if self.tokens.take(&["-"]).is_some() {
            self.nested(|parser| parser.power(steps))?;
            steps.push(Step::Negate);
            return Ok(());
        }
        self.operand(steps)?;
        if self.tokens.take(&["^"]).is_some() {
            self.nested(|parser| parser.power(steps))?;
            steps.push(Step::Operator("^"));
        }
        Ok(())
    }

    fn operand(&mut self, steps: &mut Vec<Step>) -> Result<(), FormulaError> {
        let function = match (self.tokens.peek(0), self.tokens.peek(1)) {
            (Token::Number(number), _) => {
                self.tokens.at += 1;
                steps.push(Step::Number(number));
                return Ok(());
            }
            (Token::Name(name), Token::Symbol("(")) => {
                let names = FUNCTIONS.map(|function| function.0);
                let place = names.iter().position(|&known| known == name).ok_or_else(|| {
                    let terms = ["factor", "scale", "offset"];
                    self.tokens.here(match terms.contains(&name) {
                        true => format!("`{name}()` must be a term, outside any other function"),
                        false => format!(
                            "there is no function `{name}`; {}",
                            suggestion(name, &[&names[..], &terms].concat())
                        ),
                    })
                })?;
                self.tokens.at += 1;
                Some(Step::Function(place))
            }
            (Token::Symbol("("), _) => None,
            _ => {
                steps.push(self.column()?);
                return Ok(());
            }
        };
        self.tokens.at += 1;
        self.nested(|parser| parser.operations(0, steps))?;
        steps.extend(function);
        self.close()
    }

    fn column(&mut self) -> Result<Step, FormulaError> {
        let Token::Name(name) = self.tokens.peek(0) else {
            return Err(self.tokens.here("expected the name of a column"));
        };
        if !self.columns.contains(&name) {
            let is_cut = |known: &&&str| {
                known.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '-']))
            };
            let advice = match self.columns.iter().find(is_cut) {
                Some(whole) => format!("did you mean `{whole}`? Keep the backquotes around it"),
                None => suggestion(name, self.columns),
            };
            return Err(self.tokens.here(format!("there is no column `{name}`; {advice}")));
        }
        self.tokens.at += 1;
        Ok(Step::Column(name.into()))
    }
}
